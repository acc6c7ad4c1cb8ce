"""`gpuseg regions`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

from gpuseg.cli.commands.app import DeviceName, OutputDirectory, Overwrite, Source, app
from gpuseg.cli.devices import describe_device
from gpuseg.cli.exit_status import write_run
from gpuseg.cli.terminal import format_count, print_result


@app.command()
def regions(
    source: Source,
    output: OutputDirectory,
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An image of the object on one frame.")
    ] = None,
    frame: Annotated[int, typer.Option(metavar="N", help="The mask's frame.")] = 0,
    method: Annotated[str, typer.Option(metavar="M", help="km, ookm, sokm or meanshift.")] = "sokm",
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="The number of seeds from each frame.")
    ] = None,
    distance: Annotated[
        str, typer.Option(metavar="NAME", help="rgb, or outline: less leakage, more regions.")
    ] = "rgb",
    update: Annotated[
        bool, typer.Option("--update", help="Track the object and update its colors.")
    ] = False,
    connected: Annotated[
        bool, typer.Option("--connected", help="Also write connected regions.")
    ] = False,
    video: Annotated[bool, typer.Option(help="Write the mean-color video.")] = True,
    device: DeviceName = "auto",
    overwrite: Overwrite = False,
) -> int:
    """Split whole frames into regions of similar color that separate an object."""
    from gpuseg.io import open_clip
    from gpuseg.pipeline.region_run import RegionRun
    from gpuseg.regions import RegionSettings

    settings = RegionSettings(method, seeds, distance, update, connected)
    with open_clip(source) as clip:
        job = RegionRun(clip, mask, frame, settings, device, video)
        writer, start = job.create_writer(output, overwrite), perf_counter()
        description = describe_device("cpu" if method == "meanshift" else device)
        if status := write_run(writer, job.write_to, f"Device: {description}"):
            return status
    seconds, (height, width) = perf_counter() - start, job.prompt_frame.shape
    print_result(
        f"Segmented {format_count(writer.frame_count, 'frame')} of {width}x{height} by {method}"
        f" in {seconds:.1f} s: {writer.frame_count / seconds:.1f} fps on {job.segmenter.device}"
    )
    print_result(f"Results: {output}")
    return 0
