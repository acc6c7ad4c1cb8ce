"""`gpuseg batch`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuseg.cli.commands.app import DeviceName, OutputDirectory, app
from gpuseg.cli.commands.job_options import Decoder, Exports, Overrides, Quality


@app.command()
def batch(
    manifest: Annotated[
        Path,
        typer.Argument(metavar="MANIFEST", help="A JSON Lines file of jobs, or a DAVIS directory."),
    ],
    output: OutputDirectory,
    export: Exports = None,
    quality: Quality = "standard",
    overrides: Overrides = None,
    device: DeviceName = "auto",
    decoder: Decoder = "auto",
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Processes. Default: one per GPU or core.")
    ] = None,
    videos: Annotated[
        int | None, typer.Option(metavar="N", help="Videos per worker. Default: 8 on GPU, else 1.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster's address, or auto.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also replace complete runs, of any input.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Fail a job after this long without progress.")
    ] = 300,
) -> int:
    """Track many clips on every GPU or core, or on a cluster. Run it again to resume."""
    from gpuseg.batch import run_batch
    from gpuseg.cli.batch import display_batch_progress, print_summary
    from gpuseg.tracking.config import TrackerConfig

    config = TrackerConfig.from_preset(quality).apply_overrides(overrides or ())
    with display_batch_progress() as update_display:
        report = run_batch(
            manifest,
            output,
            device,
            config=config,
            exports=export or (),
            workers=workers,
            videos=videos,
            ray=ray,
            decoder=decoder,
            overwrite=overwrite,
            timeout=timeout,
            progress=update_display,
        )
    return print_summary(report)
