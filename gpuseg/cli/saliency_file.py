"""Writing a saliency map without replacing a user's image."""

from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gpuseg.errors import OutputError
from gpuseg.io.files import translate_write_errors, write_bytes_atomically
from gpuseg.io.images import get_output_format
from gpuseg.io.palette_png import encode_checksum_trailer
from gpuseg.io.run.lock import lock_file

_PNG_END_BYTES = 12
# Takes the place of the file name in the checksum, so that a run's mask does not match.
_CHECKSUM_NAME = "saliency"


def write_saliency_map(path: Path, pixels: NDArray[np.uint8], overwrite: bool) -> None:
    """Write (H, W) `pixels`. Only `overwrite` replaces other content than an unedited PNG map."""
    image_format = get_output_format(path)
    with lock_file(path), translate_write_errors(path):
        buffer = BytesIO()
        Image.fromarray(pixels).save(buffer, image_format)
        plain = buffer.getvalue()
        if path.exists() and not overwrite and not _is_replaceable(path, plain):
            raise OutputError(
                f"{path} exists and is not a saliency map: choose another name or --overwrite"
            )
        content = _append_checksum(plain[:-_PNG_END_BYTES]) if image_format == "PNG" else plain
        write_bytes_atomically(path, content)


def _is_replaceable(path: Path, new_content: bytes) -> bool:
    if not path.is_file():
        return False
    content = path.read_bytes()
    body = content[: -len(_append_checksum(b""))]
    return content in (b"", new_content, _append_checksum(body))


def _append_checksum(body: bytes) -> bytes:
    return body + encode_checksum_trailer(body, _CHECKSUM_NAME)
