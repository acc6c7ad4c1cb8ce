"""`gpuseg track`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpuseg.cli.commands.app import DeviceName, OutputDirectory, Overwrite, Source, app
from gpuseg.cli.commands.job_options import Decoder, Exports, Overrides, Quality
from gpuseg.cli.devices import describe_device
from gpuseg.cli.exit_status import PARTIAL, write_run
from gpuseg.cli.progress import show_progress
from gpuseg.cli.terminal import format_count, print_message, print_result
from gpuseg.errors import GpusegError

if TYPE_CHECKING:
    from gpuseg.pipeline.job import RunReport, TrackingJob


@app.command()
def track(
    source: Source,
    output: OutputDirectory,
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An image of the objects on one frame.")
    ] = None,
    box: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="A box around the object, in pixels.")
    ] = None,
    click: Annotated[
        list[str] | None,
        typer.Option(metavar="X,Y[,out]", help="A point in the object, or out of it. Repeatable."),
    ] = None,
    prompts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help='A JSON object with "format_version" and "prompts".'),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A model from learn, to find the object.")
    ] = None,
    frame: Annotated[
        int | None, typer.Option(metavar="N", help="The prompt's frame, by default 0.")
    ] = None,
    quality: Quality = "standard",
    overrides: Overrides = None,
    device: DeviceName = "auto",
    decoder: Decoder = "auto",
    export: Exports = None,
    overwrite: Overwrite = False,
) -> int:
    """Track objects through a clip and write a mask for every frame."""
    import cv2

    from gpuseg.cli.commands.export import report_exports, write_exports
    from gpuseg.cli.prompt_options import parse_schedule
    from gpuseg.exports import check_exports
    from gpuseg.pipeline.job import TrackingJob
    from gpuseg.tracking import TrackerConfig

    config = TrackerConfig.from_preset(quality).apply_overrides(overrides or ())
    schedule = parse_schedule(mask, box, click or [], prompts, model, frame)
    exports, status = check_exports(export or ()), None
    # Canvases are too small to parallelize, and OpenCV's idle threads spin on the decoder's core.
    cv2.setNumThreads(1)
    with TrackingJob(source, schedule, device, config, decoder) as job:
        writer = job.create_writer(output, overwrite, exports)
        job.prepare(show_progress)
        try:
            with writer.stage():
                status = write_run(writer, job.write_to, *describe_hardware(job, device))
                if is_exported := bool(exports) and status in (0, PARTIAL):
                    write_exports(writer.directory, exports)
        except GpusegError as error:
            if status is None:
                raise
            print_message(
                f"error: {error}; the masks are kept in {writer.directory}, for gpuseg export"
            )
            return PARTIAL
    if status == 0:
        print_summary(job.create_report())
        print_result(f"Results: {output}")
    if is_exported:
        report_exports(writer.directory.path, exports)
    return status


def describe_hardware(job: "TrackingJob", device: str) -> list[str]:
    lines = [f"Device: {describe_device(device)}"]
    return lines if job.tracker.device == "cpu" else [*lines, f"Decoder: {job.clip.decoder}"]


def print_summary(report: "RunReport") -> None:
    height, width = report.shape
    print_result(
        f"Tracked {format_count(len(report.ids), 'object')} through"
        f" {format_count(report.frame_count, 'frame')} of {width}x{height}"
        f" in {report.seconds:.1f} s:"
        f" {report.frame_count / report.seconds:.1f} fps on {report.device}"
    )
    for object_id, count in report.frames_lost.items():
        print_result(f"Object {object_id} was lost in {format_count(count, 'frame')}")
    for item in report.review:
        is_tracked = item.reason == "confidence"
        state = f"has confidence {item.confidence:.2f}" if is_tracked else f"is {item.reason}"
        print_result(f"Check frame {item.frame}: object {item.object} {state}")
