"""`gpuseg demo`."""

from pathlib import Path

from gpuseg.cli.commands.app import DeviceName, OutputDirectory, app
from gpuseg.cli.exit_status import report_partial_run
from gpuseg.cli.progress import show_progress
from gpuseg.cli.terminal import print_message, print_result
from gpuseg.errors import GpusegError, OutputError

FRAME_SHAPE = (540, 960)
FRAME_COUNT = 120

_FILES = ("clip.mp4", "prompt.png")
_EXPORTS = ("overlay", "clickable")
_FISH = {"id": 1, "name": "Clownfish", "link": "https://en.wikipedia.org/wiki/Clownfish"}


@app.command()
def demo(output: OutputDirectory = Path("gpuseg-demo"), device: DeviceName = "auto") -> int:
    """Render a clip, track a fish through it and score the result."""
    from gpuseg.backend import select_backend
    from gpuseg.cli.commands.track import describe_hardware, print_summary
    from gpuseg.demo.scene import FRAME_RATE, render_clip
    from gpuseg.exports import EXPORTS, check_export_paths, export
    from gpuseg.io import RunWriter, read_run
    from gpuseg.io.images import write_image
    from gpuseg.io.video.writer import write_video
    from gpuseg.pipeline.job import TrackingJob
    from gpuseg.pipeline.schedule import Schedule
    from gpuseg.pipeline.scoring import score_run

    select_backend(device)  # A missing GPU is refused before anything is written.
    writer = RunWriter(output, overwrite=True, extra_files=_FILES)
    if not (writer.directory.is_empty() or writer.directory.list_extra_names()[:2] == _FILES):
        raise OutputError(f"{output} is not empty and not the demo's: choose another with -o")
    check_export_paths(output, _EXPORTS)
    try:
        with writer.stage():
            with writer:
                video, prompt = (writer.directory.path / name for name in _FILES)
                print_message(f"Rendering {output / video.name}")
                write_video(
                    video, (x for x, _ in render_clip(FRAME_SHAPE, FRAME_COUNT)), FRAME_RATE
                )
                _, first_mask = next(render_clip(FRAME_SHAPE, 1))
                write_image(prompt, first_mask.astype("uint8") * 255)
                with TrackingJob(video, Schedule(prompt), device) as job:
                    job.prepare(show_progress)
                    for line in describe_hardware(job, device):
                        print_message(line)
                    job.write_to(writer, show_progress)
                writer.record(objects=[_FISH], pending_exports=_EXPORTS)
            export(writer.directory, _EXPORTS, progress=show_progress)
    except (GpusegError, MemoryError, KeyboardInterrupt) as error:
        return report_partial_run(writer, error)

    print_summary(job.create_report())
    true_masks = (mask.astype("uint8") for _, mask in render_clip(FRAME_SHAPE, FRAME_COUNT))
    score = score_run(read_run(output), true_masks)[1]
    print_result(f"Score against the true masks: J {score.j:.3f}, F {score.f:.3f} (1 is perfect)")
    print_result(f"Watch: {output / EXPORTS['overlay'].path}")
    print_result(f"Open in a browser, and click the fish: {output / EXPORTS['clickable'].path}")
    return 0
