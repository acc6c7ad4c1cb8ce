import io
import struct

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from gpuseg import Prompt, preview, track
from gpuseg.demo.scene import render_clip
from gpuseg.errors import InputError
from gpuseg.io import read_mask
from gpuseg.io.masks import ColorIdMap, read_mask_sequence
from gpuseg.io.palette_png import PALETTE, encode_mask
from gpuseg.metrics import jaccard

ROWS, COLUMNS = np.indices((90, 120))
DISC = np.hypot(ROWS - 45, COLUMNS - 40) < 25
BAR = (COLUMNS > 90) & (ROWS > 10)


@pytest.fixture
def round_trip(tmp_path):
    def save_and_read(pixels, name="mask.png", **options):
        image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
        image.save(tmp_path / name, **options)
        mask = read_mask(tmp_path / name)
        assert mask.dtype == np.uint8
        return mask

    return save_and_read


def create_two_objects(first, second, dtype=np.uint8):
    return (np.multiply.outer(DISC, first) + np.multiply.outer(BAR, second)).astype(dtype)


def blur(mask, sigma):
    return ndimage.gaussian_filter(mask.astype(float), sigma)


@pytest.mark.parametrize("ids", [(1, 2), (3, 200), (7, 0), (255, 0)])
def test_palette_indices_are_ids(round_trip, ids):
    image = Image.fromarray(create_two_objects(*ids))
    image.putpalette(PALETTE.tobytes())
    assert np.array_equal(round_trip(image, transparency=0), create_two_objects(*ids))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("ids", [(1, 2), (5, 0), (128, 254)])
def test_gray_values_are_ids(round_trip, ids, dtype):
    assert np.array_equal(round_trip(create_two_objects(*ids, dtype)), create_two_objects(*ids))


def test_many_small_ids_stay_distinct(round_trip):
    ids = (ROWS // 10 * 12 + COLUMNS // 10).astype(np.uint8)
    assert np.array_equal(round_trip(ids), ids)


def test_ids_over_255_map_to_free_ids(round_trip):
    assert np.array_equal(
        round_trip(create_two_objects(1000, 1, np.uint16)), create_two_objects(2, 1)
    )


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA"])
def test_white_on_black_is_object_1(round_trip, mode):
    assert np.array_equal(round_trip(Image.fromarray(DISC * np.uint8(255)).convert(mode)), DISC)


@pytest.mark.parametrize(
    "foreground", [np.uint8(1), np.uint16(65535), np.float32(1), np.float32(0.9)]
)
def test_other_foreground_values_are_object_1(round_trip, foreground):
    assert np.array_equal(round_trip(DISC * foreground, "mask.tif"), DISC)


@pytest.mark.parametrize("color", [(255, 255, 255), (255, 0, 0)])
def test_jpeg_is_thresholded_at_half(round_trip, color):
    mask = round_trip(create_two_objects(color, (0, 0, 0)), "mask.jpg", quality=60)
    assert mask.max() == 1
    assert jaccard(mask, DISC) > 0.98


@pytest.mark.parametrize("sigma", [0.4, 1, 4])
@pytest.mark.parametrize("kind", ["L", "RGB", "palette", "16-bit", "red"])
def test_soft_edge_is_thresholded_at_half(round_trip, sigma, kind):
    soft = blur(DISC, sigma)
    gray = Image.fromarray(np.rint(255 * soft).astype(np.uint8))
    images = {
        "L": gray,
        "RGB": gray.convert("RGB"),
        "palette": gray.quantize(16),
        "16-bit": np.rint(65535 * soft).astype(np.uint16),
        "red": np.multiply.outer(soft, (255, 0, 0)).round().astype(np.uint8),
    }
    mask = round_trip(images[kind])
    assert mask.max() == 1
    assert jaccard(mask, soft > 0.5) > 0.95


def test_each_flat_color_is_an_object(round_trip):
    colored = create_two_objects((255, 0, 0), (0, 90, 255))
    assert np.array_equal(round_trip(colored), create_two_objects(1, 2))
    smoothed = ndimage.gaussian_filter(colored, (0.5, 0.5, 0))
    assert np.array_equal(round_trip(smoothed), create_two_objects(1, 2))


def test_thin_stroke_is_an_object(round_trip):
    colored, expected = create_two_objects((255, 0, 0), (0, 0, 0)), create_two_objects(1, 0)
    colored[3], expected[3] = (0, 90, 255), 2
    assert np.array_equal(round_trip(colored), expected)


def test_davis_colors_keep_their_ids(round_trip):
    assert np.array_equal(round_trip(PALETTE[create_two_objects(2, 5)]), create_two_objects(2, 5))


def test_varying_alpha_is_the_mask(round_trip):
    photo, _ = next(render_clip(DISC.shape))
    alpha = np.rint(255 * blur(DISC, 1)).astype(np.uint8)
    assert np.array_equal(round_trip(np.dstack([photo, alpha])), alpha > 127)


def test_exif_orientation_is_applied(round_trip):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(round_trip(DISC, exif=exif), np.rot90(DISC, -1))


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg"])
def test_black_is_empty(round_trip, name):
    assert not round_trip(np.zeros((9, 9, 3), np.uint8), name).any()


@pytest.mark.parametrize("name", ["frame.png", "frame.jpg"])
def test_photograph_is_rejected(round_trip, name):
    with pytest.raises(InputError, match="is not a mask"):
        round_trip(next(render_clip(DISC.shape))[0], name)


def test_too_many_ids_are_rejected(round_trip):
    ids = np.arange(400, dtype=np.uint16).reshape(20, 20).repeat(6, 0).repeat(6, 1)
    with pytest.raises(InputError, match="399 object ids"):
        round_trip(ids)


def test_unreadable_files_are_rejected(tmp_path):
    (tmp_path / "text.png").write_text("text")
    for name, cause in [("text.png", "not an image"), ("none.png", "No such file")]:
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_mask(tmp_path / name)


def create_palette_image(indices, colors, **info):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colors, np.uint8).tobytes())
    image.info |= info
    return image


@pytest.mark.parametrize("name", ["mask.png", "mask.gif", "mask.bmp"])
@pytest.mark.parametrize("color", [(255, 255, 255), (200, 0, 0)])
def test_black_is_background_at_any_palette_index(round_trip, name, color):
    assert np.array_equal(round_trip(create_palette_image(~DISC, [color, (0, 0, 0)]), name), DISC)


def test_palette_with_background_at_index_0_has_id_indices(round_trip):
    colors = np.random.default_rng(0).integers(1, 256, (256, 3))
    assert np.array_equal(
        round_trip(create_palette_image(create_two_objects(9, 4), colors)), create_two_objects(9, 4)
    )


def test_quantized_alpha_matte_or_antialiased_mask_is_read_by_color(round_trip):
    photo, _ = next(render_clip(DISC.shape))
    matte = Image.fromarray(np.dstack([photo, DISC * np.uint8(255)]) * DISC[..., None])
    assert np.array_equal(round_trip(matte.quantize(64)), DISC)
    smoothed = ndimage.gaussian_filter(create_two_objects((255, 0, 0), (0, 90, 255)), (0.5, 0.5, 0))
    assert np.array_equal(
        round_trip(Image.fromarray(smoothed).quantize(32)), create_two_objects(1, 2)
    )


def test_two_hundred_regions_are_not_a_gradient(round_trip):
    cells = (ROWS // 9 * 20 + COLUMNS // 6 + 1) * (ROWS % 9 > 0)
    assert np.array_equal(round_trip(cells.astype(np.uint8)), cells)


def test_wide_gradient_is_one_object(round_trip):
    gradient = np.tile(np.clip(np.arange(2400) // 4 - 200, 0, 255).astype(np.uint8), (8, 1))
    assert np.array_equal(round_trip(gradient), gradient > 127)


def test_small_region_near_a_bright_object_keeps_its_id(round_trip):
    ids = create_two_objects(200, 0)
    ids[2:4, 100:102] = 1
    assert np.array_equal(round_trip(ids), ids)


def test_limited_range_binary_mask_is_object_1(round_trip):
    assert np.array_equal(round_trip(np.where(DISC, 235, 16).astype(np.uint8)), DISC)


def test_white_background_is_not_an_object(round_trip):
    colored = create_two_objects((255, 0, 0), (0, 90, 255))
    colored[~(DISC | BAR)] = 255
    assert np.array_equal(round_trip(colored), create_two_objects(1, 2))


def test_nearly_opaque_alpha_is_ignored(round_trip):
    rgba = np.dstack([create_two_objects((255, 0, 0), (0, 0, 0)), np.uint8(255) - BAR])
    assert np.array_equal(round_trip(rgba), DISC)


def test_dark_color_in_a_jpeg_is_foreground(round_trip):
    mask = round_trip(create_two_objects((255, 255, 0), (0, 0, 255)), "mask.jpg", quality=90)
    assert jaccard(mask, DISC | BAR) > 0.95


@pytest.mark.parametrize("color", [(255, 255, 255), (255, 0, 0)])
@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif"])
def test_compression_noise_adds_no_objects_after_reencoding(round_trip, tmp_path, suffix, color):
    first = round_trip(create_two_objects(color, (0, 0, 0)), f"mask.{suffix}", quality=75)
    with Image.open(tmp_path / f"mask.{suffix}") as lossy:
        second = round_trip(lossy.convert("RGB"))
    for mask in (first, second):
        assert mask.max() == 1
        assert jaccard(mask, DISC) > 0.95


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [((255, 0, 0), (0, 90, 255), np.uint8), (128, 254, np.uint8), (1000, 2000, np.uint16)],
)
def test_id_map_keeps_an_id_when_another_object_is_missing(tmp_path, first, second, dtype):
    id_map = ColorIdMap()
    Image.fromarray(create_two_objects(first, second, dtype)).save(tmp_path / "0.png")
    Image.fromarray(create_two_objects(np.multiply(first, 0), second, dtype)).save(
        tmp_path / "1.png"
    )
    both, one = (read_mask(tmp_path / name, id_map) for name in ("0.png", "1.png"))
    assert np.array_equal(one, both * BAR)


def test_exif_orientation_is_applied_despite_a_malformed_tag(round_trip):
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    assert np.array_equal(round_trip(DISC, exif=exif), np.rot90(DISC, -1))


def create_color_mask(background, *colors):
    return np.array([background, *colors], np.uint8)[create_two_objects(1, len(colors))]


@pytest.mark.parametrize(
    "colors",
    [[(68, 1, 84), (32, 144, 140), (253, 231, 36)], [(0, 177, 64), (255, 0, 0), (255, 255, 255)]],
)
def test_border_color_is_background_without_black(round_trip, colors):
    mask = round_trip(create_color_mask(*colors))
    assert np.array_equal(mask > 0, DISC | BAR) and mask.max() == 2


def test_mask_of_only_the_clip_background_color_is_empty(tmp_path):
    id_map, purple = ColorIdMap(), (68, 1, 84)
    for color, area in [((253, 231, 36), DISC | BAR), (purple, np.zeros_like(DISC))]:
        Image.fromarray(create_color_mask(purple, color)).save(tmp_path / "a.png")
        assert np.array_equal(read_mask(tmp_path / "a.png", id_map), area)


@pytest.mark.parametrize("color", [(255, 0, 0), (0, 0, 128), (255, 255, 0)])
def test_color_on_white_in_a_jpeg_is_foreground(round_trip, color):
    assert (
        jaccard(round_trip(create_color_mask((255, 255, 255), color), "a.jpg"), DISC | BAR) > 0.95
    )


def test_photograph_on_white_is_rejected(round_trip):
    photograph = np.random.default_rng(0).integers(1, 255, (*DISC.shape, 3), np.uint8)
    with pytest.raises(InputError, match="a few flat colors"):
        round_trip(np.where(DISC[..., None], photograph, 255))


FRAME = create_two_objects((200, 60, 40), (40, 60, 200))
VOID_BORDER = ndimage.binary_dilation(DISC, iterations=2) & ~DISC


def create_id_image(labels, mode):
    if mode in ("P", "DAVIS colors"):
        return create_palette_image(labels, PALETTE).convert("P" if mode == "P" else "RGB")
    return Image.fromarray(labels.astype(np.uint8)).convert(mode)


@pytest.mark.parametrize("mode", ["P", "L", "RGB", "DAVIS colors"])
@pytest.mark.parametrize("area", [DISC, DISC & (ROWS == 45)], ids=["disc", "line"])
def test_255_beside_other_ids_is_void(round_trip, tmp_path, mode, area):
    labels = np.where(VOID_BORDER, 255, 3 * area)
    assert np.array_equal(round_trip(create_id_image(labels, mode)), 3 * area)
    for mask in (tmp_path / "mask.png", labels):
        assert np.array_equal(preview(FRAME, Prompt(mask=mask)), 3 * area)
        assert np.array_equal(preview(FRAME, Prompt(id=255, mask=mask)), 255 * VOID_BORDER)


@pytest.mark.parametrize("mode", ["P", "L", "RGB", "DAVIS colors"])
def test_255_alone_is_void_if_another_mask_of_the_clip_has_ids(tmp_path, mode):
    paths = [tmp_path / "0.png", tmp_path / "1.png"]
    for path, labels in zip(paths, [255 * VOID_BORDER, DISC], strict=True):
        create_id_image(labels, mode).save(path)
    assert np.array_equal([*read_mask_sequence(paths)], [np.zeros_like(DISC), DISC])
    assert np.array_equal([*read_mask_sequence(paths[:1])], [VOID_BORDER])


def test_white_painted_beside_gray_is_an_object(round_trip):
    painted = create_two_objects((128, 128, 128), (255, 255, 255))
    assert np.array_equal(round_trip(painted), create_two_objects(128, 1))


def test_object_255_of_a_run_is_read_back_and_tracked_backward(tmp_path):
    labels, path = create_two_objects(1, 255), tmp_path / "0.png"
    path.write_bytes(encode_mask(labels, path.name))
    assert np.array_equal(read_mask(path), labels)
    first, _, last = track(3 * [FRAME], path, frame=2, device="cpu")
    assert np.array_equal(last.labels, labels)
    assert jaccard(first.labels == 255, BAR) > 0.9


@pytest.mark.parametrize("sigma", [0.4, 1, 4])
@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535), np.int64(255), np.float32(1)])
def test_soft_array_is_thresholded_at_half(sigma, white):
    soft = blur(DISC, sigma)
    labels = preview(FRAME, Prompt(mask=(soft * white).astype(white.dtype)))
    assert labels.max() == 1
    assert jaccard(labels, soft > 0.5) > 0.99


@pytest.mark.parametrize("quality", [30, 75, 95, 100])
@pytest.mark.parametrize("object_id", [None, 2])
def test_array_decoded_from_a_jpeg_is_one_object(quality, object_id):
    Image.fromarray(DISC * np.uint8(255)).save(file := io.BytesIO(), "JPEG", quality=quality)
    labels = preview(FRAME, Prompt(id=object_id, mask=np.asarray(Image.open(file))))
    assert jaccard(labels == (object_id or 1), DISC) > 0.99


def test_thin_ids_in_an_array_are_not_a_soft_edge():
    labels = 200 * DISC + 100 * VOID_BORDER
    assert np.array_equal(preview(FRAME, Prompt(mask=labels)), labels)
