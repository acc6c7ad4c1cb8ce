"""`gpuseg segment`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuseg.cli.commands.app import DeviceName, OutputDirectory, Overwrite, app
from gpuseg.cli.devices import describe_device
from gpuseg.cli.exit_status import write_run
from gpuseg.cli.terminal import format_count, print_result


@app.command()
def segment(
    images: Annotated[
        Path, typer.Argument(metavar="IMAGES", help="An image, or a directory of images.")
    ],
    model: Annotated[
        Path, typer.Option("--model", metavar="MODEL", help="A file from `gpuseg learn`.")
    ],
    output: OutputDirectory,
    device: DeviceName = "auto",
    overwrite: Overwrite = False,
) -> int:
    """Find a learned category's object in each image, and write its mask."""
    from gpuseg.io import RunWriter
    from gpuseg.pipeline.stills import SegmentationJob

    job = SegmentationJob(images, model, device)
    writer = RunWriter(output, overwrite=overwrite, inputs=[images, model])
    if status := write_run(writer, job.write_to, f"Device: {describe_device(device)}"):
        return status
    print_result(f"Segmented {format_count(writer.frame_count, 'image')} on {job.device.name}")
    if stems := job.empty_stems:
        print_result(
            f"Nothing was found in {format_count(len(stems), 'image')}, first in {stems[0]}"
        )
    print_result(f"Results: {output}")
    return 0
