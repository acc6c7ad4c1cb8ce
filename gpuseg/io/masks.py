"""The mask reader, for id maps, binary images, color-coded images and alpha mattes."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gpuseg.checks import find_ids
from gpuseg.errors import InputError
from gpuseg.inputs.mask_levels import (
    MAX_UNBLENDED_COLORS,
    MIN_FLAT_FRACTION,
    VOID_LABEL,
    Ids,
    clear_void,
    count_flat_values,
    dilate_area,
    has_soft_edges,
    is_flat,
    is_limited_range,
    threshold_at_half,
)
from gpuseg.io.files import PathLike, as_path, translate_read_errors
from gpuseg.io.images import JPEG_FORMATS, open_image
from gpuseg.io.palette_png import PALETTE, has_valid_checksum
from gpuseg.prompts import MAX_ID, prefix_errors

# JPEG noise in a black image stays below this level.
_JPEG_NOISE_LEVEL = 16
# In an RGB image, grays from this level up are painted colors rather than ids.
_MIN_PAINTED_LEVEL = 64
_WHITE = 0xFFFFFF


class ColorIdMap:
    """The ids assigned to colors and gray levels, shared by the masks of a clip."""

    def __init__(self) -> None:
        self._ids: dict[int, int] = {}
        self.background_color: int | None = None
        # Whether a mask so far has stored an id other than 255 as its pixel value or palette index.
        self.has_stored_ids = False
        # The preferred id of white in a mask that is only black and white.
        self.lone_white_id = 1

    def assign_ids(self, object_colors: Sequence[int], preferred_ids: Sequence[int]) -> Ids:
        """Return each color's id. A new color gets its preferred id if free, or else the lowest."""
        ids = self._ids
        for color, preferred in zip(object_colors, preferred_ids, strict=True):
            if color not in ids and 0 < preferred <= MAX_ID and preferred not in ids.values():
                ids[color] = preferred
        for color in object_colors:
            if color not in ids:
                ids[color] = next(free for free in count(1) if free not in ids.values())
        if len(ids) > MAX_ID:
            raise InputError(f"with the masks before it, it has more than {MAX_ID} objects")
        return np.array([ids[color] for color in object_colors], np.uint8)


def read_mask(path: PathLike, id_map: ColorIdMap | None = None, *, keep_void: bool = False) -> Ids:
    """Read `path` as (H, W) uint8 object ids in display orientation. 0 is the background.

    With one `id_map` for all masks of a clip, a color keeps its id when other colors are missing.
    255 beside other ids is void and becomes 0, unless `keep_void` is set or gpuseg wrote the file.
    """
    path = as_path(path)
    with open_image(path) as image, prefix_errors(f"{path} is not a mask"):
        labels = _decode_ids(image, id_map or ColorIdMap())
    if keep_void or not _has_void_label(labels, path):
        return labels
    cleared = clear_void(labels)
    return cleared if cleared.any() else labels


def read_mask_sequence(paths: Sequence[Path], binary_id: int = 1) -> Iterator[Ids]:
    """Yield the (H, W) uint8 ids of a clip's masks, in which a color always has the same id.

    If any mask stores another id, 255 is void in all of them, including those with no object.
    Otherwise the masks are binary, and 255 is the object `binary_id`.
    """
    probe_map, id_map = ColorIdMap(), ColorIdMap()
    for path in paths:
        read_mask(path, probe_map, keep_void=True)
        if probe_map.has_stored_ids:
            id_map.lone_white_id = VOID_LABEL
            break
    for path in paths:
        labels = read_mask(path, id_map, keep_void=True)
        if _has_void_label(labels, path):
            labels = clear_void(labels) if probe_map.has_stored_ids else labels.clip(max=1)
        yield (
            labels
            if probe_map.has_stored_ids
            else np.where(labels == 1, np.uint8(binary_id), labels)
        )


def _has_void_label(labels: Ids, path: Path) -> bool:
    """Whether `labels` has 255, other than as an object in a file that gpuseg wrote."""
    with translate_read_errors(path):
        return bool(labels.max() == VOID_LABEL) and not has_valid_checksum(path)


def read_edited_mask(path: Path) -> Ids:
    """Read a run's mask after an edit, which keeps colors but may reorder or drop the palette."""
    with open_image(path) as image:
        if image.mode == "L":
            return np.array(image)
        rgba = np.asarray(image.convert("RGBA"))
        packed, palette = _pack_colors(rgba[..., :3]) * (rgba[..., 3] > 127), _pack_colors(PALETTE)
        order = np.argsort(palette).astype(np.uint8)
        ids = order[np.searchsorted(palette[order], packed).clip(max=MAX_ID)]
        if np.array_equal(palette[ids], packed):
            return ids
        if image.mode == "P" and _has_id_indices(image):
            return np.array(image)
    raise InputError(f"{path} has colors outside the DAVIS palette: edit without antialiasing")


def _decode_ids(image: Image.Image, id_map: ColorIdMap) -> Ids:
    if image.mode == "P" and _has_id_indices(image):
        id_map.has_stored_ids |= any(image.histogram()[1:VOID_LABEL])
        return np.array(image)
    if image.format in JPEG_FORMATS:
        return _decode_jpeg(image)
    if image.mode == "F":
        return _decode_floats(np.asarray(image), id_map)
    if image.mode.startswith("I"):
        return _decode_levels(np.asarray(image), id_map, white=65535)
    if image.mode in ("1", "L"):
        return _decode_levels(np.asarray(image.convert("L")), id_map)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
        if alpha.min() <= (half := alpha.max() // 2) < alpha.max():
            return (alpha > half).astype(np.uint8)
    rgb = np.asarray(image.convert("RGB"))
    if _is_gray(rgb):
        return _decode_levels(rgb[..., 0], id_map, is_rgb=image.mode in ("RGB", "RGBA"))
    return _decode_colors(rgb, id_map)


def _has_id_indices(image: Image.Image) -> bool:
    """Whether the palette indices are ids. Editors also use a palette to reduce file size."""
    index_ramp = image.resize((256, 1), Image.Resampling.NEAREST)
    index_ramp.putdata(range(256))
    palette = np.asarray(index_ramp.convert("RGBA"))[0]
    if np.array_equal(palette[:, :3], PALETTE):
        return True
    used = np.flatnonzero(image.histogram())
    colors, alphas = palette[used, :3], palette[used, 3]
    if np.array_equal(colors, PALETTE[used]):
        return True
    is_background = alphas < 128 if alphas.min() < 128 else ~colors.any(axis=1)
    if is_background.any() and not (used[0] == 0 and is_background[0]):
        return False
    indices = np.asarray(image)
    if _is_gray(colors) and colors.max() > 127:
        levels = palette[:, 0][indices]
        if np.array_equal(levels, indices) or has_soft_edges(levels, find_ids(levels) or [0], 255):
            return False
    return len(used) <= MAX_UNBLENDED_COLORS or count_flat_values(indices) >= len(used) / 2


def _decode_jpeg(image: Image.Image) -> Ids:
    luma, rgb = np.asarray(image.convert("L")), np.asarray(image.convert("RGB"))
    max_channel = rgb.max(axis=2)
    if max_channel.max() < _JPEG_NOISE_LEVEL:
        return np.zeros_like(luma)
    if np.median(_get_border_pixels(luma)) > 255 - _JPEG_NOISE_LEVEL:
        darkness = 255 - rgb.min(axis=2)
        darkest = rgb[darkness >= darkness.max() / 2]
        if np.median(np.ptp(darkest, axis=1)) > 2 * _JPEG_NOISE_LEVEL:  # Not gray.
            return threshold_at_half(darkness)
    # Luma has the sharper edges, but would lose a dark blue object beside a yellow one.
    by_luma, by_color = threshold_at_half(luma), threshold_at_half(max_channel)
    return by_color if is_flat(by_color > by_luma)[by_color > by_luma].any() else by_luma


def _decode_floats(levels: NDArray[Any], id_map: ColorIdMap) -> Ids:
    levels = np.nan_to_num(levels, posinf=0, neginf=0)
    if (levels % 1 == 0).all() and np.abs(levels).max() < 2**31:
        return _decode_levels(levels.astype(np.int32), id_map)
    return threshold_at_half(levels)


def _decode_levels(
    levels: NDArray[Any], id_map: ColorIdMap, white: int = 255, is_rgb: bool = False
) -> Ids:
    if levels.min() < 0:
        raise InputError("it has negative values")
    values = find_ids(levels)
    if not values:
        return levels.astype(np.uint8)
    if values in ([255], [white]):
        return (levels != 0) * id_map.assign_ids([_WHITE], [id_map.lone_white_id])[0]
    if is_limited_range(levels, values, white) or has_soft_edges(levels, values, white):
        return threshold_at_half(levels)
    if len(values) > MAX_ID:
        raise InputError(f"it has {len(values)} object ids and the limit is {MAX_ID}")
    object_colors = [value * 0x010101 if value <= 255 else -value for value in values]
    is_painted = is_rgb and values[0] >= _MIN_PAINTED_LEVEL
    id_map.has_stored_ids |= not is_painted
    # Painted white is an object, so it must not get the void label.
    preferred_ids = [0 if is_painted and value == VOID_LABEL else value for value in values]
    ids = np.insert(id_map.assign_ids(object_colors, preferred_ids), 0, 0)
    if ids[1:].tolist() == values:
        return levels.astype(np.uint8)
    return ids[np.searchsorted(values, levels, side="right")]


def _decode_colors(rgb: NDArray[np.uint8], id_map: ColorIdMap) -> Ids:
    packed = _pack_colors(rgb)
    colors = np.union1d(find_ids(packed), [0]).astype(np.int32)
    # Most pixels are black, which has index 0 and needs no lookup.
    is_nonblack, color_indices = packed != 0, np.zeros(packed.shape, np.int32)
    color_indices[is_nonblack] = indices = np.searchsorted(colors, packed[is_nonblack])
    areas = np.bincount(indices, minlength=len(colors))
    areas[0] = packed.size - len(indices)
    palette_ids = {color: id_ for id_, color in enumerate(_pack_colors(PALETTE).tolist())}
    is_object = np.isin(colors, list(palette_ids))
    if not is_object.all():
        flat_indices = color_indices[is_flat(packed) & is_nonblack]
        flat_areas = np.bincount(flat_indices, minlength=len(colors))
        is_object = (flat_areas >= MIN_FLAT_FRACTION * areas) & (colors != 0)
        if len(colors) <= MAX_UNBLENDED_COLORS:
            # A thin color is a separate object if it extends away from the flat regions.
            object_pixels = np.asarray(is_object.take(color_indices))
            is_object[indices[~dilate_area(object_pixels)[is_nonblack]]] = True
        flat_area = areas[is_object | (colors == 0)].sum()
        if not 0 < is_object[1:].sum() <= MAX_ID or flat_area < packed.size / 2:
            raise InputError("it does not consist of a few flat colors")
    object_colors, background = colors[is_object & (colors != 0)].tolist(), 0
    if not areas[0]:
        if colors[1:].tolist() == [id_map.background_color]:
            return np.zeros(packed.shape, np.uint8)
        id_map.background_color = background = _find_background_color(packed, object_colors)
    if not (object_colors := [color for color in object_colors if color != background]):
        raise InputError("it does not consist of a few flat colors")
    if len(colors) > max(2 * len(object_colors), MAX_UNBLENDED_COLORS):
        area_by_color = dict(zip(colors.tolist(), areas.tolist(), strict=True))
        object_colors.sort(key=lambda color: -area_by_color[color])
        object_colors = _drop_similar_colors(background, object_colors)

    # DAVIS palette colors map to their palette index, so a mask saved as RGB keeps its ids.
    is_davis = all(color in palette_ids for color in object_colors)
    preferred_ids = [palette_ids[color] if is_davis else 0 for color in object_colors]
    id_map.has_stored_ids |= is_davis and preferred_ids != [VOID_LABEL]
    ids = np.insert(id_map.assign_ids(object_colors, preferred_ids), 0, 0)
    references = _unpack_colors(np.array([background, *object_colors]))
    nearest = np.argmin([((_unpack_colors(colors) - color) ** 2).sum(1) for color in references], 0)
    return ids[nearest].take(color_indices)


def _find_background_color(packed: NDArray[np.int32], object_colors: Sequence[int]) -> int:
    """Return the background of a mask with no black, such as one saved through a colormap."""
    border = _get_border_pixels(packed)
    median = int(np.median(border))
    if len(object_colors) > 1 and median in object_colors and np.mean(border == median) > 0.5:
        return median
    return _WHITE if _WHITE in object_colors else 0


def _get_border_pixels(plane: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])


def _drop_similar_colors(background: int, object_colors: Sequence[int]) -> list[int]:
    """Drop colors that may be compression noise on the background or on an earlier color."""
    kept = [background]
    for color in object_colors:
        references = _unpack_colors(np.array([color, *kept]))
        if np.abs(references[1:] - references[0]).max(axis=1).min() >= _JPEG_NOISE_LEVEL:
            kept.append(color)
    return sorted(kept[1:])


def _is_gray(rgb: NDArray[np.uint8]) -> bool:
    return bool((rgb[..., 0] == rgb[..., 1]).all() and (rgb[..., 1] == rgb[..., 2]).all())


def _pack_colors(rgb: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Pack each color into one integer, so that red sorts before green and green before blue."""
    rgba = cv2.cvtColor(rgb.reshape(1, -1, 3), cv2.COLOR_RGB2RGBA)
    return rgba.view("<i4").reshape(rgb.shape[:-1]) & _WHITE


def _unpack_colors(packed: NDArray[Any]) -> NDArray[Any]:
    return packed[:, None] >> np.array([0, 8, 16]) & 255
