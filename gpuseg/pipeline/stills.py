"""Learning a category from image files, and segmenting image files with it."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from gpuseg.backend import select_backend
from gpuseg.checks import check_mask
from gpuseg.errors import InputError
from gpuseg.io import RunWriter, read_image, read_mask
from gpuseg.io.background import read_ahead
from gpuseg.io.run import MASKS
from gpuseg.io.sources.stills import Stills
from gpuseg.models import Model, load_model
from gpuseg.pipeline.serialization import serialize_object
from gpuseg.progress import Progress
from gpuseg.stills.learning import Learner
from gpuseg.tracking.results import describe_mask


def learn_from_files(
    pairs: Sequence[tuple[Path, Path]], ica: bool, device_name: str, progress: Progress
) -> Model:
    """Learn from `pairs` of image path and mask path, holding one pair in memory at a time."""
    device, learner = select_backend(device_name).device, Learner()
    with progress("Learning", len(pairs)) as advance:
        for image_path, mask_path in pairs:
            image, mask = read_image(image_path), read_mask(mask_path)
            check_mask(mask, image.shape, f"the mask {mask_path}", allow_empty=True)
            learner.add(device.adopt(image), mask)
            advance()
    return Model(learner.finish(ica))


class SegmentationJob:
    """Applies a model to images. Construction checks the model, the device and the first image."""

    def __init__(self, source: Path, model_path: Path, device_name: str) -> None:
        self._stills, self._model = Stills(source), load_model(model_path)
        if self._model.planes:
            raise InputError(
                f"the model {model_path} needs the plane {self._model.planes[0]!r},"
                " which only the Python API can supply"
            )
        self._model_path, self.device = model_path, select_backend(device_name).device
        read_image(next(iter(self._stills.files.values())))
        self.empty_stems: list[str] = []

    def write_to(self, writer: RunWriter, progress: Progress) -> None:
        stills, prompt = self._stills, {"model": str(self._model_path.absolute())}
        writer.record(stills=True)
        writer.describe(stills, device=self.device.name, settings={}, prompts=[prompt])
        with (
            closing(read_ahead(map(read_image, stills.files.values()))) as images,
            progress("Segmenting", len(stills.files)) as advance,
        ):
            for info, image in zip(stills.get_frame_infos(), images, strict=True):
                detection = self._model.find(self.device.adopt(image))
                mask = self.device.to_host(detection.mask)
                tracked = describe_mask(1, mask, detection.confidence)
                objects = [serialize_object(tracked)]
                writer.write_frame(info, {MASKS: mask.view(np.uint8)}, objects=objects)
                if not tracked.area:
                    self.empty_stems.append(info.stem)
                advance()
