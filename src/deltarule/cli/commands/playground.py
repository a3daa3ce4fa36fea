"""`deltarule playground`"""

from typing import Annotated

from typer import Option

from deltarule.cli.terminal import print_message
from deltarule.errors import require_extra


def run_playground(
    port: Annotated[int, Option(min=0, max=65535, help="TCP port. 0 selects a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Visualize perceptron, LMS and MLP training on localhost."""
    import webbrowser

    with require_extra("playground", "The playground"):
        from deltarule.playground.server import run_server

    def announce_url(url: str) -> None:
        print_message(f"The playground is at {url}. Press Ctrl-C to stop it.")
        if browser:
            webbrowser.open(url)

    run_server(port, announce_url)
