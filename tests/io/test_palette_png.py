import io
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpuseg.io.palette_png import decode_gpuseg_mask, encode_mask, has_valid_checksum


@pytest.mark.parametrize("shape", [(1, 1), (33, 7), (200, 301), (1080, 1920)])
@pytest.mark.parametrize("rows", [np.s_[:0], np.s_[:], np.s_[:1], np.s_[-1:], np.s_[64:100]])
def test_pillow_and_zlib_decode_the_encoded_mask(shape, rows):
    labels = np.zeros(shape[::-1], np.uint8).T
    labels[rows, :40] = np.random.default_rng(0).integers(0, 256, labels[rows, :40].shape)
    content = encode_mask(labels, "a.png")

    Image.open(io.BytesIO(content)).verify()
    assert np.array_equal(Image.open(io.BytesIO(content)), labels)
    assert np.array_equal(decode_gpuseg_mask(content, "a.png"), labels)
    # Unlike Pillow, this checks the stream's own checksum.
    scanlines = zlib.decompress(content[content.index(b"IDAT") + 4 :])
    assert len(scanlines) == shape[0] * (shape[1] + 1)


def test_palette_is_the_pascal_voc_palette():
    image = Image.open(io.BytesIO(encode_mask(np.ones((2, 2), np.uint8), "a.png")))
    palette = np.reshape(image.getpalette(), (256, 3))
    expected = [[0, 0, 0], [128, 0, 0], [0, 128, 0], [64, 0, 0], [192, 128, 128], [224, 224, 192]]
    assert palette[[0, 1, 2, 8, 15, 255]].tolist() == expected


def test_checksum_is_invalid_after_a_rename_or_an_edit(tmp_path):
    path, content = tmp_path / "a.png", encode_mask(np.ones((2, 2), np.uint8), "a.png")
    path.write_bytes(content)
    assert has_valid_checksum(path)
    assert not has_valid_checksum(path.rename(tmp_path / "b.png"))
    edited = encode_mask(np.eye(2, dtype=np.uint8), "a.png")
    path.write_bytes(edited[: edited.index(b"tEXt")] + content[content.index(b"tEXt") :])
    assert not has_valid_checksum(path)
    assert decode_gpuseg_mask(path.read_bytes(), "a.png") is None


def test_mask_written_by_version_1_is_verified_and_decoded():
    """Never regenerate the file."""
    path = Path(__file__).parent / "data" / "mask-v1.png"
    expected = np.zeros((200, 120), np.uint8)
    expected[70:110, 20:50], expected[100:130, 60:90] = 1, 7
    assert has_valid_checksum(path)
    assert np.array_equal(decode_gpuseg_mask(path.read_bytes(), path.name), expected)
