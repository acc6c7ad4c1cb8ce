"""Launches of kernels/levelset.cu. The contracts are in `protocol/levelset.py`."""

from dataclasses import asdict
from functools import partial
from typing import Any

from gpuseg.backend.cuda.device import open_device
from gpuseg.backend.cuda.launch import Kernel, count_blocks, get_constant
from gpuseg.backend.cuda.operations import Launch, create_operation, get_sizes, per_pixel
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.levelset import CELL_SIZE, EvolutionRule, LevelSetOps

_EVOLVE_CELLS = Kernel("levelset", "evolve_cells")
_COMMIT_CELLS = Kernel("levelset", "commit_cells")
_get_constant = partial(get_constant, "levelset")


def _get_patch_launch(planes: Array, *threads: str) -> Launch:
    (count, height, width), patch = planes.shape, _get_constant("PATCH")
    grid = count_blocks(width, patch), count_blocks(height, patch), count
    return grid, tuple(map(_get_constant, threads)), get_sizes(planes)


def _get_activation_launch(a: Any) -> Launch:
    count, rows, _ = a.is_active.shape
    block = _get_constant("WARP_SIZE"), _get_constant("ACTIVATION_ROWS")
    grid = count_blocks(a.phi.shape[2], block[0]), count_blocks(rows, block[1]), count
    return grid, block, get_sizes(a.phi)


def _get_sum_launch(a: Any) -> Launch:
    sizes = get_sizes(a.phi) | {"channels": a.image.shape[3]}
    grid = count_blocks(sizes["pixel_count"], _get_constant("RUN_PIXELS")), len(a.phi)
    return grid, _get_constant("RUN_THREADS"), sizes


signed_distance = create_operation(
    LevelSetOps.signed_distance, lambda a: _get_patch_launch(a.plane, "PATCH", "DISTANCE_ROWS")
)
evolve_level_set = create_operation(
    LevelSetOps.evolve_level_set, lambda a: _get_patch_launch(a.phi, "SPAN", "EVOLVE_ROWS")
)
activate_cells = create_operation(LevelSetOps.activate_cells, _get_activation_launch)
sum_regions = create_operation(LevelSetOps.sum_regions, _get_sum_launch)
compute_region_force = create_operation(
    LevelSetOps.compute_region_force, per_pixel("force"), lambda a: {"channels": a.image.shape[3]}
)


def evolve_cells(
    *, phi: Array, force: Array, rule: EvolutionRule, horizon: float, is_active: Array
) -> None:
    xp, grid, (_, height, width) = open_device(None).xp, is_active.shape[::-1], phi.shape
    shared = {"phi": phi, "is_active": is_active, "width": width, "height": height}
    shared |= {
        "evolved": xp.empty_like(phi),
        "cell_flags": xp.empty(is_active.shape, dtype=xp.uint8),
    }
    block = _get_constant("CELL_SPAN"), _get_constant("CELL_ROWS")
    _EVOLVE_CELLS(grid, block, force=force, horizon=horizon, **asdict(rule), **shared)
    _COMMIT_CELLS(grid, (CELL_SIZE, CELL_SIZE), **shared)
