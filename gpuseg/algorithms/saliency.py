"""Bottom-up saliency after Itti, Koch and Niebur (1998)."""

from typing import Any, NamedTuple

from gpuseg.algorithms.arrays import open_image
from gpuseg.backend import Array, Backend
from gpuseg.backend.protocol.saliency import (
    COARSEST_LEVEL,
    FEATURES,
    FINEST_LEVEL,
    LEVEL_PAIR_COUNT,
    MAP_COUNT,
    MAP_LEVEL,
    ORIENTATIONS,
    Pyramid,
    get_level_shape,
    get_pyramid_size,
)

# A quarter of an 8-bit step. Normalization scales any map to full range, so without this floor the
# rounding errors of a uniform image would be salient.
_NOISE_FLOOR = 1 / 1024
# Applied to the outermost pixels of the 42 maps. Reflection turns a texture that the edge of the
# image cuts into a different texture, which would be salient.
_BORDER_WEIGHT = 0.7


class _MergePass(NamedTuple):
    """Groups of consecutive maps to sum, and how to normalize the sums."""

    group_sizes: tuple[int, ...]
    squared: bool
    weighted: bool


# Squaring is not in the paper. Without it a pop-out target barely exceeds the distractors, and no
# part of a real object is below the low-focus threshold.
_MERGE_PASSES = (
    # Each map separately.
    _MergePass((1,) * MAP_COUNT, squared=True, weighted=True),
    # Intensity, color and each orientation.
    _MergePass(
        (LEVEL_PAIR_COUNT, 2 * LEVEL_PAIR_COUNT, *(LEVEL_PAIR_COUNT,) * ORIENTATIONS),
        squared=True,
        weighted=True,
    ),
    # All orientations. The other two are normalized already, and stay as they are.
    _MergePass((1, 1, ORIENTATIONS), squared=False, weighted=True),
    # The three conspicuity maps.
    _MergePass((3,), squared=False, weighted=False),
)


def saliency_map(image: Any) -> Array:
    """Return the saliency of an (H, W, 3) uint8 RGB `image`: (H, W) float32 from 0 to 1.

    The maximum is 1, or 0 for a uniform image. The map has no detail finer than 16 pixels.

    >>> import numpy as np
    >>> image = np.full((256, 256, 3), 128, np.uint8)
    >>> image[56:73, 152:169] = (255, 0, 0)
    >>> divmod(int(saliency_map(image).argmax()), 256)
    (64, 160)
    """
    with open_image(image) as (backend, image):
        return compute_image_saliency(backend, image[None])[0]


def compute_image_saliency(backend: Backend, images: Array) -> Array:
    """Return the saliency of (B, H, W, 3) `images`, from a pyramid that is centered on them.

    The images are padded until every level has a pixel on their center and on both ends of the
    padding. A mirrored image then has the mirrored pyramid, to within a pixel if its size is odd.
    """
    xp = backend.xp
    batch, height, width, _ = images.shape
    step, factor = 1 << (COARSEST_LEVEL - FINEST_LEVEL), 1 << MAP_LEVEL
    finest_shape = get_level_shape(height, width, FINEST_LEVEL)
    rows, columns = (size + (1 - size) % step for size in finest_shape)
    finest = xp.empty((batch, rows, columns, 3), dtype=xp.uint8)
    backend.saliency.shrink_centered(image=images, result=finest)
    maps = _compute_feature_maps(backend, finest)

    # Only the pixels that lie over the image compete in the normalization.
    radius_y, radius_x = (height - 1) // (2 * factor), (width - 1) // (2 * factor)
    y, x = maps.shape[2] // 2, maps.shape[3] // 2
    window = maps[..., y - radius_y : y + radius_y + 1, x - radius_x : x + radius_x + 1]
    maps = backend.device.adopt(window)
    for border in maps[..., :: max(2 * radius_y, 1), :], maps[..., :: max(2 * radius_x, 1)]:
        border *= _BORDER_WEIGHT

    saliency = xp.empty((batch, height, width), dtype=xp.float32)
    backend.saliency.enlarge_map(
        small=_merge_feature_maps(backend, maps),
        factor=factor,
        large=saliency,
        top=height // 2 - radius_y * factor,
        left=width // 2 - radius_x * factor,
    )
    return saliency


def compute_canvas_saliency(backend: Backend, canvases: Array, halvings: int) -> Array:
    """Return the saliency of (B, H, W, 3) `canvases` at pyramid level `halvings` <= MAP_LEVEL.

    A canvas is an object's bounding box. The object reaches all four edges, so the pyramid is not
    padded and the borders keep their full weight.
    """
    xp, ops = backend.xp, backend.saliency
    batch, height, width, _ = canvases.shape
    for level in range(1, FINEST_LEVEL + 1):
        halved = xp.empty((batch, *get_level_shape(height, width, level), 3), dtype=xp.uint8)
        ops.halve_image(image=canvases, result=halved)
        canvases = halved
    merged = _merge_feature_maps(backend, _compute_feature_maps(backend, canvases))
    saliency = xp.empty((batch, *get_level_shape(height, width, halvings)), dtype=xp.float32)
    ops.enlarge_map(small=merged, factor=1 << (MAP_LEVEL - halvings), large=saliency)
    return saliency


def _compute_feature_maps(backend: Backend, finest: Array) -> Array:
    """Return the 42 contrast maps, at MAP_LEVEL, of RGB images that are at FINEST_LEVEL."""
    xp, ops = backend.xp, backend.saliency
    batch, rows, columns, _ = finest.shape
    height, width = rows << FINEST_LEVEL, columns << FINEST_LEVEL
    brightest = xp.zeros(batch, dtype=xp.int32)
    ops.find_brightest(image=finest, brightest=brightest)
    planes = xp.empty((batch, FEATURES, get_pyramid_size(height, width)), dtype=xp.float32)
    pyramid = Pyramid(planes, height, width)
    ops.split_features(image=finest, brightest=brightest, pyramid=pyramid)
    ops.build_pyramid(pyramid=pyramid)
    ops.filter_orientations(pyramid=pyramid)
    maps = xp.empty((batch, MAP_COUNT, *pyramid.shape(MAP_LEVEL)), dtype=xp.float32)
    ops.compute_contrast_maps(pyramid=pyramid, noise_floor=_NOISE_FLOOR, maps=maps)
    return maps


def _merge_feature_maps(backend: Backend, maps: Array) -> Array:
    """Normalize and sum (B, 42, rows, columns) `maps` into (B, rows, columns)."""
    for group_sizes, squared, weighted in _MERGE_PASSES:
        merged = backend.xp.empty((len(maps), len(group_sizes), *maps.shape[2:]), dtype=maps.dtype)
        backend.saliency.merge_maps(
            maps=maps, group_sizes=group_sizes, squared=squared, weighted=weighted, merged=merged
        )
        maps = merged
    return maps[:, 0]
