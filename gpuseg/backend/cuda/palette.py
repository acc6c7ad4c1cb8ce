"""Launches of kernels/palette.cu. The contracts are in `protocol/palette.py`."""

from typing import Any

from gpuseg.backend.cuda.launch import count_blocks, get_constant
from gpuseg.backend.cuda.operations import Launch, create_operation, get_sizes, per_quad
from gpuseg.backend.protocol.palette import PaletteOps

_PER_QUAD = per_quad("palette", "PALETTE_THREADS")


def _get_cut_out_launch(a: Any) -> Launch:
    count, height, width, channels = a.canvas.shape
    thread_count = get_constant("palette", "PALETTE_THREADS")
    sizes = get_sizes(a.mask) | {"doublings": (height // a.mask.shape[1]).bit_length() - 1}
    return (height, count_blocks(width * channels, thread_count), count), thread_count, sizes


count_colors = create_operation(
    PaletteOps.count_colors, _PER_QUAD, lambda a: {"bins": a.counts.shape[1]}
)
sum_colors = create_operation(PaletteOps.sum_colors, _PER_QUAD, lambda a: {"bins": a.sums.shape[1]})
cut_out = create_operation(PaletteOps.cut_out, _get_cut_out_launch)
