"""The playground's web server, which listens only on the loopback interface."""

import gc
import socket
from collections.abc import Callable
from pathlib import Path

import marimo
import uvicorn

from deltarule.errors import InputError, Option
from deltarule.playground.data import load_builtin
from deltarule.playground.experiment import ESTIMATORS, Experiment, ExperimentConfig
from deltarule.playground.panels import render_overview

LOOPBACK = "127.0.0.1"


def run_server(port: int, on_ready: Callable[[str], None]) -> None:
    """Serve the app until Ctrl-C. Port 0 selects a free port. `on_ready` receives the URL."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port} ({error.strerror}). Omit ",
            Option("port"),
            " to use a free port.",
        ) from error
    with listener:
        _warm_up_kernels()
        gc.freeze()  # otherwise, collections scan every imported module and stall the page
        builder = marimo.create_asgi_app(quiet=True, skew_protection=True)
        app = builder.with_app(path="", root=str(Path(__file__).with_name("app.py"))).build()
        on_ready(f"http://{LOOPBACK}:{listener.getsockname()[1]}/")
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
        uvicorn.Server(config).run([listener])


def _warm_up_kernels() -> None:
    """Load every kernel that the page uses, so that no interaction waits for one."""
    data = load_builtin("circles")
    for config in *map(ExperimentConfig, ESTIMATORS), ExperimentConfig(batch_size=1):
        render_overview(Experiment(data, config, max_epochs=2), epoch=1, traced_row=None)
