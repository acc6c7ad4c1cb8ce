"""The options of `gpuseg annotate`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuseg.cli.commands.app import DeviceName, Source, app
from gpuseg.cli.commands.job_options import Quality


@app.command()
def annotate(
    source: Source,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 selects a free one.")
    ] = 0,
    prompts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The prompts file, by default INPUT.gpuseg/prompts.json."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="OUT", help="The results, by default INPUT.gpuseg/run."
        ),
    ] = None,
    quality: Quality = "standard",
    device: DeviceName = "auto",
) -> None:
    """Mark objects in a browser, track them, correct the result and export it."""
    from gpuseg.cli.annotate import run_annotate

    run_annotate(source, port, prompts, output, device, quality)
