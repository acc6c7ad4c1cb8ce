"""Independent images: one file, or a directory of images of any sizes."""

from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io.files import translate_read_errors
from gpuseg.io.images import list_images
from gpuseg.io.sources.fingerprint import compute_fingerprint
from gpuseg.io.sources.frame_directory import FrameDirectory
from gpuseg.io.sources.protocol import SOFTWARE, FrameInfo


class Stills:
    """`files` maps stems to paths, in natural order. The other members mirror `Clip`."""

    time_base = FrameDirectory.time_base
    decoder = SOFTWARE

    def __init__(self, path: Path) -> None:
        self.path = path
        with translate_read_errors(path):
            path.stat()
            self.files = list_images(path) if path.is_dir() else {path.stem: path}
        if not self.files:
            raise InputError(f"{path} holds no images")

    @property
    def fingerprint(self) -> str:
        return compute_fingerprint(list(self.files.values()))

    def get_frame_infos(self) -> list[FrameInfo]:
        return [
            FrameInfo(index, float(index * self.time_base), stem, path.name)
            for index, (stem, path) in enumerate(self.files.items())
        ]

    def close(self) -> None:
        """No file stays open."""


def pair_with_masks(images: Path, masks: Path) -> list[tuple[Path, Path]]:
    """Pair each image with the mask of the same stem. Two files are paired whatever their stems."""
    image_files, mask_files = Stills(images).files, Stills(masks).files
    if not (images.is_dir() or masks.is_dir()):
        return [(images, masks)]
    for stem, path in image_files.items():
        if stem not in mask_files:
            raise InputError(f"{path} has no mask: {masks} holds no image named {stem}")
    return [(path, mask_files[stem]) for stem, path in image_files.items()]
