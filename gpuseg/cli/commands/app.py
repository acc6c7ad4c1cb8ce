"""The application, and the arguments that commands share."""

from pathlib import Path
from typing import Annotated

import typer

from gpuseg import __version__

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

DeviceName = Annotated[
    str, typer.Option("--device", metavar="D", help="auto, cpu, cuda or cuda:N.")
]
OutputDirectory = Annotated[
    Path, typer.Option("-o", "--output", metavar="OUT", help="The output directory.")
]

Source = Annotated[
    Path, typer.Argument(metavar="INPUT", help="A video file or a directory of frames.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier run in OUT.")]


@app.callback(invoke_without_command=True)
def _handle_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Cut a chosen object out of video with no neural network, on CUDA or the CPU."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"gpuseg {__version__}" if version else context.get_help())
        raise typer.Exit
