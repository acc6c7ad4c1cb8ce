"""`gpuseg export`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated

import typer

from gpuseg.cli.commands.app import app
from gpuseg.cli.commands.job_options import EXPORT_NAMES
from gpuseg.cli.exit_status import PARTIAL
from gpuseg.cli.progress import show_progress
from gpuseg.cli.terminal import format_count, print_message, print_result


@app.command()
def export(
    directory: Annotated[Path, typer.Argument(metavar="OUT", help="A run of track or segment.")],
    names: Annotated[list[str], typer.Argument(metavar="NAME,...", help=f"{EXPORT_NAMES}.")],
    source: Annotated[
        Path | None,
        typer.Option("--input", metavar="INPUT", help="The run's input, if it has moved."),
    ] = None,
) -> int:
    """Write a run's masks in other formats, without tracking again."""
    write_exports(directory, names, source)
    return report_exports(directory, names)


def write_exports(
    directory: PathLike[str], names: Sequence[str], source: Path | None = None
) -> None:
    from gpuseg import exports

    try:
        exports.export(directory, names, source=source, progress=show_progress)
    except KeyboardInterrupt:
        print_message(
            f"interrupted before the exports were made; the masks are kept in {directory}"
        )
        raise


def report_exports(directory: Path, names: Sequence[str]) -> int:
    """Print the path of each export, and return the exit status."""
    from gpuseg.exports import EXPORTS, check_exports
    from gpuseg.io import read_run

    for name in check_exports(names):
        print_result(f"Exported: {directory / EXPORTS[name].path}")
    if (run := read_run(directory)).manifest.has_all_frames:
        return 0
    frames = format_count(run.frame_count, "frame")
    print_message(f"{directory} is a partial run, so the exports end after {frames}")
    return PARTIAL
