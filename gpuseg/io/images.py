"""Still images: finding, reading and writing them."""

import os
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from gpuseg.checks import check_size, create_size_error
from gpuseg.errors import InputError, OutputError
from gpuseg.io.files import (
    PathLike,
    as_path,
    atomic_write,
    create_parent_directory,
    get_error_reason,
    refuse_special_file,
    translate_read_errors,
)
from gpuseg.io.sample_range import SampleRange, measure_sample_range

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif"),
    *(".gif", ".jp2", ".tga", ".ppm", ".pgm", ".pbm", ".pnm"),
}
# Ignoring files of these formats would drop frames silently.
_UNREADABLE_SUFFIXES = {".heic", ".heif", ".jxl", ".exr", ".dpx", ".dng"}
# MPO is a JPEG with previews or depth maps after it, as phones write.
JPEG_FORMATS = ("JPEG", "MPO")
# A number with one decimal point, so not a part of a date or a version.
_DECIMAL = re.compile(r"(?<![0-9])(?<![0-9]\.)[0-9]+\.([0-9]+)(?!\.?[0-9])")

# Returns the sample range of a clip. It is called only for images of more than 8 bits.
type GetSampleRange = Callable[[], SampleRange | None]


def list_images(directory: Path) -> dict[str, Path]:
    """Return the still images in `directory` by stem, in natural order (2 before 10)."""
    with translate_read_errors(directory), os.scandir(directory) as entries:
        paths = [
            directory / it.name for it in entries if not (it.name.startswith(".") or it.is_dir())
        ]
    images: dict[str, Path] = {}
    for path in _sort_frames(list(filter(_is_still, paths))):
        if path.stem in images:
            other_name = images[path.stem].name
            raise InputError(
                f"{directory} has two images for one frame: {other_name} and {path.name}"
            )
        images[path.stem] = path
    for path in paths:
        if path.suffix.lower() in _UNREADABLE_SUFFIXES and path.stem not in images:
            raise InputError(f"cannot read {path}: convert such images to PNG or JPEG")
    return images


def _is_still(path: Path) -> bool:
    if path.suffix.lower() == ".gif":  # An animated one is a preview of the frames beside it.
        with open_undecoded(path) as image:
            return not getattr(image, "is_animated", False)
    return path.suffix.lower() in IMAGE_SUFFIXES


def _sort_frames(paths: Sequence[Path]) -> list[Path]:
    """Sort naturally, with 12.04 before 12.2, unless the digits after the points are a counter."""
    fractions = [part for path in paths for part in _DECIMAL.findall(path.stem) if len(part) > 1]
    # A counter reaches 1.10 and has no leading zero. Times of unequal length have no trailing one.
    is_counter = any(f.endswith("0") for f in fractions) and all(f[0] != "0" for f in fractions)
    return sorted(paths, key=get_natural_sort_key if is_counter else _get_decimal_sort_key)


def get_natural_sort_key(path: Path) -> tuple[list[int | str], str]:
    """A sort key that compares runs of digits as numbers and ignores case."""
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _get_decimal_sort_key(path: Path) -> tuple[list[Decimal | str], str]:
    # Each match contributes the number and the fraction, which `_DECIMAL` captures.
    parts = re.split(f"({_DECIMAL.pattern}|[0-9]+)", path.stem.casefold())
    del parts[2::3]
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def read_image(path: PathLike) -> NDArray[np.uint8]:
    """Read `path` as (H, W, 3) uint8 RGB in display orientation. Alpha is dropped."""
    return read_frame_image(as_path(path), None)


def read_frame_image(path: Path, get_range: GetSampleRange | None) -> NDArray[np.uint8]:
    """As `read_image`, but scaled by a clip's `get_range`, or given None by the image's own."""
    with open_undecoded(path) as image:
        # OpenCV decodes JPEG faster. With other formats it prints to stderr and is no faster.
        if image.format in JPEG_FORMATS:
            return _read_jpeg(path)
        samples = _decode_deep_samples(path, image)
        if samples is None:
            return convert_to_rgb(_decode_still(path, image))
    return scale_to_rgb(samples, get_range() if get_range else measure_sample_range([samples]))


def read_deep_samples(path: Path) -> NDArray[Any] | None:
    """Return the (H, W) or (H, W, 3) samples of an image, or None if they have at most 8 bits."""
    with open_undecoded(path) as image:
        return _decode_deep_samples(path, image)


def _decode_deep_samples(path: Path, image: Image.Image) -> NDArray[Any] | None:
    if is_deep_gray(image):
        return get_gray_samples(_decode_still(path, image))
    # Pillow keeps only the high byte of 16-bit color.
    tiles = getattr(image, "tile", ()) if image.format in ("PNG", "TIFF") else ()
    if any(";16" in str(tile.args) for tile in tiles):
        _decode_still(path, image)  # Raises for damage, which OpenCV would print to stderr.
        content = np.frombuffer(path.read_bytes(), np.uint8)
        return cv2.imdecode(content, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    return None


def is_deep_gray(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def get_gray_samples(image: Image.Image) -> NDArray[Any]:
    samples = np.asarray(image)
    return samples.astype(samples.dtype.newbyteorder("="), copy=False)


def scale_to_rgb(samples: NDArray[Any], sample_range: SampleRange | None) -> NDArray[np.uint8]:
    """Map (H, W) or (H, W, 3) `samples` to (H, W, 3) uint8. No `sample_range` means 16 bits."""
    if sample_range is None and samples.dtype == np.uint16:
        scaled = (samples >> 8).astype(np.uint8)
    else:
        scaled = (sample_range or SampleRange(0, 65535)).scale_to_uint8(samples)
    return scaled if scaled.ndim == 3 else np.dstack(3 * [scaled])


def convert_to_rgb(image: Image.Image) -> NDArray[np.uint8]:
    """Return an `image` that is not `is_deep_gray` as (H, W, 3) uint8."""
    image.info.pop("transparency", None)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Yield the decoded image, with its EXIF orientation applied."""
    with open_undecoded(path) as image:
        yield _decode_still(path, image)


@contextmanager
def open_undecoded(path: Path) -> Iterator[Image.Image]:
    """Yield an image whose size is within the limits. Decoding errors become InputError."""
    try:
        refuse_special_file(path)
        with Image.open(path) as image:
            check_size(image.height, image.width, str(path))
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise create_size_error(str(path)) from error
    except UnidentifiedImageError as error:
        raise InputError(f"cannot read {path}: it is not an image that can be decoded") from error
    # Pillow's decoders report damage as any of these.
    except (
        OSError,
        SyntaxError,
        ValueError,
        EOFError,
        LookupError,
        TypeError,
        RuntimeError,
        struct.error,
    ) as error:
        raise InputError(f"cannot read {path}: {get_error_reason(error)}") from error


def count_pages(image: Image.Image) -> int:
    """Count the frames of an animation or a stack. A second page of another size is a preview."""
    count = 1 if image.format in JPEG_FORMATS else getattr(image, "n_frames", 1)
    if count > 1 and image.format == "TIFF":
        size = image.size
        image.seek(1)
        count = count if image.size == size else 1
        image.seek(0)
    return count


def _decode_still(path: Path, image: Image.Image) -> Image.Image:
    if (count := count_pages(image)) > 1:
        raise InputError(f"{path} contains {count} images, expected 1")
    image.getexif()
    image.info.pop("exif", None)  # Pillow fails to serialize some cameras' tags.
    ImageOps.exif_transpose(image, in_place=True)
    return image


def write_image(path: Path, pixels: NDArray[np.uint8]) -> None:
    """Write (H, W) gray or (H, W, 3) RGB uint8 `pixels` in the format of the suffix of `path`."""
    image_format = get_output_format(path)
    create_parent_directory(path)
    with atomic_write(path) as temporary_path:
        Image.fromarray(pixels).save(temporary_path, image_format)


def get_output_format(path: Path) -> str:
    """Return Pillow's name of the format for the suffix of `path`, or raise OutputError."""
    suffix = path.suffix.lower()
    if suffix not in IMAGE_SUFFIXES:
        suffixes = ", ".join(sorted(IMAGE_SUFFIXES))
        raise OutputError(f"cannot write {path}: the name must end in one of {suffixes}")
    return Image.registered_extensions()[suffix]


def _read_jpeg(path: Path) -> NDArray[np.uint8]:
    # From bytes, since OpenCV cannot open non-ASCII paths on Windows.
    pixels = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_COLOR_RGB)
    if pixels is None:
        raise InputError(f"cannot read {path}: it is damaged")
    return np.asarray(pixels, np.uint8)
