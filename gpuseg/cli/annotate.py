"""The implementation of `gpuseg annotate`."""

import os
from pathlib import Path

import cv2

from gpuseg.cli.devices import describe_device
from gpuseg.cli.terminal import print_message, print_result
from gpuseg.errors import GpusegError
from gpuseg.tracking.config import TrackerConfig


def run_annotate(
    source: Path, port: int, prompts: Path | None, output: Path | None, device: str, quality: str
) -> None:
    try:
        from gpuseg.web.access_token import generate_token
        from gpuseg.web.server import HOST, create_listener, run_server
        from gpuseg.web.session import Session
    except ModuleNotFoundError as error:
        raise GpusegError(
            f'annotate needs {error.name}: in gpuseg\'s directory, run pip install ".[web]"'
        ) from error
    TrackerConfig.from_preset(quality)
    cv2.setNumThreads(1)
    device_line, directory = describe_device(device), _get_default_directory(source)
    prompts, output = prompts or directory / "prompts.json", output or directory / "run"
    with (
        create_listener(port) as listener,
        Session(source, prompts, output, device, quality) as session,
    ):
        print_message(f"Device: {device_line}")
        print_message(f"Prompts: {prompts}")
        print_message(f"Results: {output}")
        # No browser is launched, because other users can read the URL from its command line.
        token = generate_token()
        url = f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
        print_result(f"Open {url} in a browser. Ctrl-C stops.")
        run_server(session, listener, token)


def _get_default_directory(source: Path) -> Path:
    """Return SOURCE.gpuseg next to `source` or, if that is read-only, in the working directory."""
    source = Path(os.path.abspath(source))  # noqa: PTH100, as "." and ".." have no name.
    sibling = source.parent / f"{source.name}.gpuseg"
    return sibling if sibling.exists() or os.access(source.parent, os.W_OK) else Path(sibling.name)
