"""Context managers for headless Chromium and for a playground server."""

import contextlib
import re
import shutil
import signal
import subprocess
import sys

from playwright.sync_api import sync_playwright

CHROMIUM_PATH = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
DISABLED_FEATURES = "background-networking", "component-update", "sync", "quic"
SHUTDOWN_TIMEOUT = 20  # seconds


@contextlib.contextmanager
def open_page(url, width=1100):
    """Yield the page and the list of URLs that it requests. Requests outside `url` are blocked."""
    with sync_playwright() as playwright:
        flags = [f"--disable-{feature}" for feature in DISABLED_FEATURES]
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=flags)
        page, requested_urls = browser.new_page(viewport={"width": width, "height": 900}), []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.route(lambda request_url: not request_url.startswith(url), lambda route: route.abort())
        page.goto(url)
        yield page, requested_urls
        browser.close()


@contextlib.contextmanager
def start_playground():
    """Yield the URL of a playground server, which must then exit on SIGINT."""
    command = [sys.executable, "-m", "deltarule", "playground", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url_matches = (re.search(r"http://\S+/", line) for line in server.stderr)
            yield next(filter(None, url_matches))[0]
        finally:
            server.send_signal(signal.SIGINT)
            try:
                server.wait(SHUTDOWN_TIMEOUT)
            finally:
                server.kill()
