"""Writing a `RegionJob` to a run directory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from fractions import Fraction
from functools import partial
from pathlib import Path

from gpuseg.errors import GpusegError
from gpuseg.io import Clip, RunWriter
from gpuseg.io.background import WriteBehind
from gpuseg.io.images import write_image
from gpuseg.io.run import LABELS, REGIONS
from gpuseg.pipeline.regions import RegionJob
from gpuseg.pipeline.serialization import serialize_region_settings
from gpuseg.progress import Progress
from gpuseg.regions import RegionResult, RegionSettings
from gpuseg.regions.explanation import explain_prompt

_PROMPT_IMAGE = "prompt.png"
_VIDEO = "mean-colors.mp4"


class RegionRun(RegionJob):
    """Segments `clip` into files. `has_video` adds the mean-color video."""

    def __init__(
        self,
        clip: Clip,
        mask_path: Path | None,
        frame_index: int,
        settings: RegionSettings,
        device: str,
        has_video: bool,
    ) -> None:
        super().__init__(clip.path, clip, mask_path, frame_index, settings, device)
        self._clip, self._mask_path, self._frame_index = clip, mask_path, frame_index
        self._settings, self._has_video = settings, has_video

    def create_writer(self, output: Path, overwrite: bool) -> RunWriter:
        extra_files = {_PROMPT_IMAGE: self._mask_path, _VIDEO: self._has_video}
        return RunWriter(
            output,
            overwrite=overwrite,
            inputs=[path for path in (self._clip.path, self._mask_path) if path],
            extra_files=[name for name, is_written in extra_files.items() if is_written],
            frame_folders=[LABELS, REGIONS] if self._settings.connected else [LABELS],
        )

    def write_to(self, writer: RunWriter, progress: Progress) -> None:
        clip, device, mask_path = self._clip, self.segmenter.device, self._mask_path
        prompt = mask_path and {"frame": self._frame_index, "mask": str(mask_path.absolute())}
        settings = serialize_region_settings(self._settings)
        writer.describe(clip, device=device, settings=settings, prompts=[prompt] if prompt else [])
        if mask_path:
            explanation = explain_prompt(self.prompt_frame, self.mask, device)
            write_image(writer.directory.path / _PROMPT_IMAGE, explanation)
        video = _open_mean_color_video(writer.directory.path / _VIDEO, clip.time_base)
        with (
            video if self._has_video else nullcontext() as queue_video_frame,
            progress("Segmenting", clip.count_hint) as advance,
        ):
            for item, result in self:
                images = {LABELS: result.labels}
                fields = {
                    "centers": result.centers.astype(float).round(2).tolist(),
                    "object_clusters": len(result.object_colors),
                }
                if result.regions is not None:
                    images[REGIONS] = result.regions
                    fields["regions"] = int(result.regions.max()) + 1
                writer.write_frame(item, images, **fields)
                if queue_video_frame:
                    queue_video_frame(result, item.time)
                advance()


@contextmanager
def _open_mean_color_video(
    path: Path, time_base: Fraction
) -> Iterator[Callable[[RegionResult, float], None]]:
    """Yield a function that queues a frame. A partial run keeps the video of its frames."""
    from gpuseg.io.video.writer import create_palette_frame, open_video  # Imports PyAV.

    def encode_frame(result: RegionResult, time: float) -> None:
        write_frame(create_palette_frame(result.labels, result.centers), time)

    write_queue, deferred_error = WriteBehind(), None
    with open_video(path, time_base, fast=True) as write_frame:
        try:
            yield lambda result, time: write_queue.submit(partial(encode_frame, result, time))
        except (GpusegError, KeyboardInterrupt) as error:
            deferred_error = error
        finally:
            write_queue.finish()
    if deferred_error:
        raise deferred_error
