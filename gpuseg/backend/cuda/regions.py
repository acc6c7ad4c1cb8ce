"""Launches of kernels/regions.cu. The contracts are in `protocol/regions.py`."""

from gpuseg.backend.cuda.device import open_device
from gpuseg.backend.cuda.launch import Kernel, count_blocks, get_constant
from gpuseg.backend.cuda.operations import create_operation, get_tile_grid, per_pixel
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.regions import RegionOps

_LINK = Kernel("regions", "link_runs")
_JOIN = Kernel("regions", "join_runs")
_RANK = Kernel("regions", "rank_roots")
_OFFSET = Kernel("regions", "offset_rows")
_NUMBER = Kernel("regions", "number_regions")

convert_yuv = create_operation(
    RegionOps.convert_yuv,
    per_pixel("luma"),
    lambda a: {"chroma_width": a.u.shape[2], "chroma_height": a.u.shape[1]},
)
sum_outline_contrast = create_operation(RegionOps.sum_outline_contrast, per_pixel("mask"))


def number_regions(*, labels: Array, regions: Array) -> None:
    xp, (count, height, width) = open_device(None).xp, labels.shape
    parents, ranks = xp.empty_like(regions), xp.empty_like(regions)
    counts, offsets = (xp.empty((count, height), dtype=xp.int32) for _ in range(2))
    block = get_constant("regions", "WARP_SIZE"), get_constant("regions", "BLOCK_ROWS")
    by_row, by_tile = ((count_blocks(height, block[1]), count), block), get_tile_grid(labels)
    forest = {"parents": parents, "width": width, "height": height}
    _LINK(*by_row, labels=labels, **forest)
    _JOIN(*by_tile, labels=labels, **forest)
    _RANK(*by_row, ranks=ranks, counts=counts, **forest)
    _OFFSET(*by_row, counts=counts, offsets=offsets, height=height)
    _NUMBER(*by_tile, ranks=ranks, offsets=offsets, regions=regions, **forest)
