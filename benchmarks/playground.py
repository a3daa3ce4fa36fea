"""Time the playground from a key press to the new plot: python benchmarks/playground.py"""

import statistics
import sys
import time
from pathlib import Path

from reporting import print_header, print_row

sys.path.append(str(Path(__file__).parents[1]))
from tests.browser import open_page, start_playground

CHANGE_COUNT = 10
# Measures from the keydown event until a frame with new images has been painted.
MEASURE_LATENCY = """() => {
    const images = () => [...document.querySelectorAll("#status + div img")];
    const getSources = () => images().map(image => image.src).join();
    const before = getSources();
    window.latency = new Promise(done => addEventListener("keydown", event => {
        const poll = () => getSources() && getSources() !== before
            ? requestAnimationFrame(() => done(performance.now() - event.timeStamp))
            : requestAnimationFrame(poll);
        poll();
    }, {once: true, capture: true}));
}"""


def time_slider(page, label):
    slider = page.locator("marimo-slider").filter(has_text=label).get_by_role("slider")
    slider.focus()
    times = []
    for change in range(CHANGE_COUNT):
        time.sleep(0.6)
        page.evaluate(MEASURE_LATENCY)
        page.keyboard.press(("ArrowLeft", "ArrowRight")[change % 2])
        times.append(page.evaluate("window.latency"))
    return f"{statistics.median(times):.0f} ({min(times):.0f} to {max(times):.0f})"


def main():
    print_header("data", "hidden layers", "ms for a new learning rate", "ms for another epoch")
    with start_playground() as url, open_page(url) as (page, _):
        for data, layers in (
            ("circles", "4"),
            ("XOR", "4"),
            ("spirals", "8, 8"),
            ("spirals", "16, 16, 16, 16"),
        ):
            page.get_by_label("Data").select_option(data)
            page.get_by_placeholder("8, 4").fill(layers)
            time.sleep(3)
            times = [time_slider(page, label) for label in ("Learning rate", "Epoch")]
            print_row(data, layers, *times)


if __name__ == "__main__":
    main()
