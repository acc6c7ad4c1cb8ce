"""Launches of kernels/saliency.cu. The contracts are in `protocol/saliency.py`."""

import math
from functools import partial
from itertools import accumulate
from typing import Any

from gpuseg.backend.cuda.launch import Extent, Kernel, count_blocks, get_constant
from gpuseg.backend.cuda.operations import Launch, create_operation, get_sizes, per_quad
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.saliency import (
    COARSEST_LEVEL,
    COLOR_FEATURES,
    FINEST_LEVEL,
    Pyramid,
    SaliencyOps,
)

_BUILD = Kernel("saliency", "build_pyramid")
# For a level of up to this many blocks of pixels, one looping block is faster than another launch.
_SERIAL_BLOCKS = 2
_get_constant = partial(get_constant, "saliency")


def _count_tiles(shape: tuple[int, ...], prefix: str = "BLOCK") -> tuple[int, int]:
    """Return the (x, y) counts of `prefix`_WIDTH by `prefix`_HEIGHT tiles that cover `shape`."""
    across = count_blocks(shape[1], _get_constant(f"{prefix}_WIDTH"))
    return across, count_blocks(shape[0], _get_constant(f"{prefix}_HEIGHT"))


def _get_tile_block() -> Extent:
    return _get_constant("BLOCK_WIDTH"), _get_constant("BLOCK_HEIGHT")


def _get_halve_image_launch(a: Any) -> Launch:
    grid = *_count_tiles(a.result.shape[1:], "HALVE"), len(a.image)
    return grid, _get_constant("HALVE_THREADS"), get_sizes(a.image) | {"channels": a.image.shape[3]}


def _get_halve_plane_launch(a: Any) -> Launch:
    return (*_count_tiles(a.result.shape[1:]), len(a.plane)), _get_tile_block(), get_sizes(a.plane)


def _get_shrink_launch(a: Any) -> Launch:
    count, rows, columns, _ = a.result.shape
    sizes = get_sizes(a.image) | {"rows": rows, "columns": columns}
    return (*_count_tiles((rows, columns)), count), _get_tile_block(), sizes


def _get_split_launch(a: Any) -> Launch:
    count, rows, columns, _ = a.image.shape
    thread_count = _get_constant("BLOCK_THREADS")
    return (count_blocks(rows * columns, thread_count), count), thread_count, {}


def _get_orientations_launch(a: Any) -> Launch:
    shapes = map(a.pyramid.shape, range(FINEST_LEVEL, COARSEST_LEVEL + 1))
    tile_count = sum(math.prod(_count_tiles(shape, "GABOR")) for shape in shapes)
    return (tile_count, len(a.pyramid.planes)), _get_tile_block(), {}


def _get_contrast_launch(a: Any) -> Launch:
    count, map_count, *shape = a.maps.shape
    return (math.prod(_count_tiles((*shape,), "CONTRAST")), map_count, count), _get_tile_block(), {}


def _get_merge_launch(a: Any) -> Launch:
    count, map_count, height, width = a.maps.shape
    bounds = sum(1 << bound for bound in accumulate(a.group_sizes, initial=0))
    sizes = {"width": width, "height": height, "map_count": map_count, "bounds": bounds}
    return (len(a.group_sizes), count), _get_constant("MAP_THREADS"), sizes


def _get_enlarge_launch(a: Any) -> Launch:
    count, rows, columns = a.small.shape
    sizes = {"small_width": columns, "small_height": rows, "doublings": a.factor.bit_length() - 1}
    return (*_count_tiles(a.large.shape[1:]), count), _get_tile_block(), get_sizes(a.large) | sizes


def _get_planes(a: Any) -> dict[str, Array]:
    return {"pyramid": a.pyramid.planes}


halve_image = create_operation(SaliencyOps.halve_image, _get_halve_image_launch)
halve_plane = create_operation(SaliencyOps.halve_plane, _get_halve_plane_launch)
shrink_centered = create_operation(SaliencyOps.shrink_centered, _get_shrink_launch)
find_brightest = create_operation(
    SaliencyOps.find_brightest,
    per_quad("saliency", "BLOCK_THREADS"),
    lambda a: {"byte_count": math.prod(a.image.shape[1:])},
)
split_features = create_operation(SaliencyOps.split_features, _get_split_launch, _get_planes)
filter_orientations = create_operation(
    SaliencyOps.filter_orientations, _get_orientations_launch, _get_planes
)
compute_contrast_maps = create_operation(
    SaliencyOps.compute_contrast_maps, _get_contrast_launch, _get_planes
)
merge_maps = create_operation(SaliencyOps.merge_maps, _get_merge_launch)
enlarge_map = create_operation(SaliencyOps.enlarge_map, _get_enlarge_launch)


def build_pyramid(*, pyramid: Pyramid) -> None:
    thread_count, count = _get_constant("MAP_THREADS"), len(pyramid.planes)
    launch = partial(_BUILD, pyramid=pyramid.planes, width=pyramid.width, height=pyramid.height)
    for level in range(FINEST_LEVEL + 1, COARSEST_LEVEL + 1):
        block_count = count_blocks(math.prod(pyramid.shape(level)), thread_count)
        if block_count <= _SERIAL_BLOCKS:
            launch((1, COLOR_FEATURES, count), thread_count, first=level, last=COARSEST_LEVEL)
            return
        launch((block_count, COLOR_FEATURES, count), thread_count, first=level, last=level)
