"""Launches of kernels/windows.cu. The contracts are in `protocol/windows.py`."""

from typing import Any

from gpuseg.backend.cuda.launch import count_blocks, get_constant
from gpuseg.backend.cuda.operations import Launch, create_operation, per_slot
from gpuseg.backend.protocol.windows import WindowOps


def _get_advance_launch(a: Any) -> Launch:
    thread_count, (height, width) = get_constant("windows", "WARP_SIZE"), a.canvas_shape
    sizes = {"slots": len(a.extents), "canvas_height": height, "canvas_width": width}
    return count_blocks(len(a.extents), thread_count), thread_count, sizes


measure_masks = create_operation(
    WindowOps.measure_masks, per_slot("plane", "windows", "MASK_THREADS")
)
estimate_iou = create_operation(WindowOps.estimate_iou, per_slot("phi", "windows", "MASK_THREADS"))
advance_windows = create_operation(WindowOps.advance_windows, _get_advance_launch)
