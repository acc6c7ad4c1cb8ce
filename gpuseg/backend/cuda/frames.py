"""Launches of kernels/frames.cu. The contracts are in `protocol/frames.py`."""

from collections.abc import Sequence
from typing import Any

from gpuseg.backend.cuda.launch import Kernel, count_blocks, get_constant
from gpuseg.backend.cuda.operations import create_operation, per_pixel
from gpuseg.backend.cuda.transfer import CudaTransfer
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.frames import FrameOps, FrameTransfer, VideoSpec

_INITIALIZE = Kernel("frames", "initialize_output")
_PAINT = Kernel("frames", "paint_labels")

sample_windows = create_operation(FrameOps.sample_windows, per_pixel("canvas"))
fit_edges = create_operation(FrameOps.fit_edges, per_pixel("phi"))


def open_transfer(*, specs: Sequence[VideoSpec]) -> FrameTransfer:
    return CudaTransfer(specs)


def paint_labels(
    *, phi: Array, windows: Array, ids: Array, edge_models: Array | None, transfer: Any
) -> None:
    (slots, canvas_height, canvas_width), output = phi.shape, transfer.download_buffer
    height, width = map(max, zip(*(spec.shape for spec in transfer.specs), strict=True))
    block_width, block_height, run_length = (
        get_constant("frames", f"PAINT_{it}") for it in ("COLUMNS", "ROWS", "RUN")
    )
    shared = {"windows": windows, "extents": output.extents, "starts": transfer.starts}
    _INITIALIZE(
        count_blocks(slots, block_width),
        block_width,
        output_windows=output.windows,
        slots=slots,
        **shared,
    )
    grid = (
        count_blocks(width, block_width * run_length),
        count_blocks(height, block_height),
        len(transfer.specs),
    )
    shared |= {"canvas_width": canvas_width, "canvas_height": canvas_height, "bits": output.bits}
    _PAINT(
        grid,
        (block_width, block_height),
        phi=phi,
        ids=ids,
        frames=transfer.frames,
        edge_models=edge_models,
        **shared,
    )
