"""Level sets in NumPy. The contracts are in `protocol/levelset.py`."""

from itertools import product

import cv2
import numpy as np

from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.levelset import (
    ACTIVATION_FORCE,
    CELL_HALO,
    CELL_SIZE,
    MAX_DISTANCE,
    EvolutionRule,
)

_FOUR_NEIGHBORS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
# Pixels evolved at a time, so that a strip's planes stay in the cache for all its steps.
_STRIP_PIXELS = 1 << 15
# Floats in a cache line. NumPy's loops are fastest on arrays that start on one.
_CACHE_LINE_FLOATS = 16
_FOUR_PIXELS = np.ones((2, 2), np.uint8)
# The offsets of a cell and its four neighbors, each with the pixels that can activate it.
_CELL_NEIGHBORS = (
    (0, 0, np.s_[:]),
    (-1, 0, np.s_[:1]),
    (1, 0, np.s_[-1:]),
    (0, -1, np.s_[:, :1]),
    (0, 1, np.s_[:, -1:]),
)


def signed_distance(*, plane: Array, level: float, distance: Array) -> None:
    for is_inside, result in zip(plane > level, distance, strict=True):
        outline = cv2.morphologyEx(is_inside.view(np.uint8), cv2.MORPH_GRADIENT, _FOUR_NEIGHBORS)
        result[:] = MAX_DISTANCE
        x, y, width, height = cv2.boundingRect(outline)
        if width:
            near = np.s_[
                max(y - MAX_DISTANCE, 0) : y + height + MAX_DISTANCE,
                max(x - MAX_DISTANCE, 0) : x + width + MAX_DISTANCE,
            ]
            approximate = cv2.distanceTransform(
                1 - outline[near], cv2.DIST_L2, cv2.DIST_MASK_PRECISE
            )
            # The low bits vary with memory alignment, but the squared distance is an integer.
            np.sqrt(np.rint(np.square(np.minimum(approximate, MAX_DISTANCE))), out=result[near])
        result += 0.5
        result *= is_inside * np.float32(2) - 1


def evolve_level_set(
    *, phi: Array, force: Array, edges: Array | None, rule: EvolutionRule, evolved: Array
) -> None:
    batch, height, width = phi.shape
    rows = max(_STRIP_PIXELS // width, 8 * rule.steps)
    for slot in range(batch):
        for top in range(0, height, rows):
            # A step propagates one row, so a halo of `rule.steps` rows keeps the strip exact.
            first = max(top - rule.steps, 0)
            strip = slot, slice(first, top + rows + rule.steps)
            length_weight = rule.mu if edges is None else rule.mu * edges[strip].ravel()
            result = _evolve_strip(phi[strip], force[strip].ravel(), length_weight, 0, rule)
            evolved[slot, top : top + rows] = result[top - first :][:rows]


def _evolve_strip(
    start: Array,
    force: Array,
    length_weight: Array | float,
    damping: Array | float,
    rule: EvolutionRule,
) -> Array:
    """Return `start`, (rows, columns) with an optional last axis of images, after `rule.steps`.

    Arrays are flattened so that each neighbor is a contiguous slice; row ends are then corrected.
    `damping` is 0, or infinity for a pixel that is fixed.
    """
    width, right = start[0].size, start[0, 0].size
    phi, across, down, conductance, numerator, denominator = _allocate_aligned_rows(6, start.size)
    phi[:], down[-width:] = start.ravel(), 0
    inverse_step = damping + 1 / rule.time_step
    last_across, last_conductance = (it.reshape(start.shape)[:, -1] for it in (across, conductance))
    for _ in range(rule.steps):
        np.subtract(phi[right:], phi[:-right], out=across[:-right])
        last_across[:] = 0
        np.subtract(phi[width:], phi[:-width], out=down[:-width])
        np.square(across, out=conductance)
        conductance += np.square(down, out=numerator)
        conductance += rule.flatness**2
        cv2.sqrt(conductance[None], conductance[None])
        np.divide(length_weight, conductance, out=conductance)
        across *= conductance
        down *= conductance

        np.add(force, across, out=numerator)
        numerator += down
        numerator[right:] -= across[:-right]
        numerator[width:] -= down[:-width]

        np.square(phi, out=denominator)
        denominator *= 1 / (rule.time_step * rule.delta_width**2)
        denominator += inverse_step
        denominator += conductance
        denominator += conductance
        denominator[width:] += conductance[:-width]
        last_conductance[:] = 0
        denominator[right:] += conductance[:-right]

        phi += np.divide(numerator, denominator, out=numerator)
        phi.clip(-rule.limit, rule.limit, out=phi)
    return phi.reshape(start.shape)


def _allocate_aligned_rows(count: int, length: int) -> Array:
    pitch = -(-length // _CACHE_LINE_FLOATS) * _CACHE_LINE_FLOATS
    memory = np.empty(count * pitch + _CACHE_LINE_FLOATS, np.float32)
    skipped = -memory.ctypes.data // memory.itemsize % _CACHE_LINE_FLOATS
    return memory[skipped : skipped + count * pitch].reshape(count, pitch)[:, :length]


def activate_cells(*, phi: Array, force: Array, mu: float, is_active: Array) -> None:
    batch, height, width = phi.shape
    rows, lefts = (
        -(-2 * _STRIP_PIXELS // (width * CELL_SIZE)) * CELL_SIZE,
        np.arange(0, width, CELL_SIZE),
    )

    def reduce_cells(operation: np.ufunc, strip: Array) -> Array:
        if len(strip) % CELL_SIZE:
            strip = np.pad(strip, ((0, -len(strip) % CELL_SIZE), (0, 0)))
        return operation.reduceat(
            operation.reduce(strip.reshape(-1, CELL_SIZE, width), 1), lefts, 1
        )

    for slot, top in product(range(batch), range(0, height, rows)):
        above = min(top, 1)
        strip = slot, slice(top - above, top + rows)
        is_foreground = (phi[strip] > 0).view(np.uint8)
        # Flipping the sign bit is the fastest way to negate some floats and not others.
        opposing_force = (
            force[strip].view(np.uint32) ^ is_foreground.astype(np.uint32) << 31
        ).view(np.float32)
        _, positive = cv2.threshold(opposing_force, 0, 0, cv2.THRESH_TOZERO)
        positive[1:] = positive[1:] + positive[:-1]
        positive[0] *= 2
        block_sums = np.empty_like(positive)
        np.add(positive.ravel()[1:], positive.ravel()[:-1], out=block_sums.ravel()[1:])
        block_sums[:, 0] = 2 * positive[:, 0]
        is_triggered = cv2.morphologyEx(is_foreground, cv2.MORPH_GRADIENT, _FOUR_PIXELS).view(bool)
        is_triggered |= block_sums > ACTIVATION_FORCE * mu
        is_cell_active = reduce_cells(np.logical_or, is_triggered[above:]) | (
            reduce_cells(np.add, opposing_force[above:]) > 0
        )
        is_active[slot, top // CELL_SIZE :][: len(is_cell_active)] = is_cell_active


def evolve_cells(
    *, phi: Array, force: Array, rule: EvolutionRule, horizon: float, is_active: Array
) -> None:
    _, height, width = phi.shape
    cells, offsets = np.argwhere(is_active), np.arange(-CELL_HALO, CELL_SIZE + CELL_HALO)[:, None]
    bordered = np.zeros(np.add(is_active.shape, (0, 2, 2)), bool)
    count, interior, changes = (
        _STRIP_PIXELS // len(offsets) ** 2,
        np.s_[CELL_HALO:-CELL_HALO, CELL_HALO:-CELL_HALO],
        [],
    )
    for first in range(0, len(cells), count):
        # Cells with their halos. The cell is the last axis, so that every inner loop is long.
        slots, rows, columns = cells[first : first + count].T
        y, x = rows * CELL_SIZE + offsets, columns * CELL_SIZE + offsets
        starts = (slots * height + y.clip(0, height - 1)) * width
        indices = starts[:, None] + x.clip(0, width - 1)
        is_in_image = ((y >= 0) & (y < height))[:, None] & (x >= 0) & (x < width)
        damping = np.full(indices.shape, np.inf, np.float32)
        np.copyto(damping[1:-1, 1:-1], 0, where=is_in_image[1:-1, 1:-1])
        before, forces = phi.take(indices, mode="wrap"), force.take(indices.ravel(), mode="wrap")
        after = _evolve_strip(before, forces, rule.mu, damping.ravel(), rule)[interior]
        changes.append((indices[interior][is_in_image[interior]], after[is_in_image[interior]]))

        before = before[interior]
        is_unconverged = (before > 0) != (after > 0)
        is_unconverged |= np.abs(after - before) * horizon > np.abs(after)
        for down, across, part in _CELL_NEIGHBORS:
            bordered[slots, rows + 1 + down, columns + 1 + across] |= is_unconverged[part].any(
                (0, 1)
            )
    for indices, values in changes:
        phi.reshape(-1)[indices] = values
    is_active[:] = bordered[:, 1:-1, 1:-1]


def sum_regions(*, image: Array, phi: Array, sums: Array) -> None:
    for pixels, is_foreground, (foreground, background) in zip(image, phi > 0, sums, strict=True):
        masked = cv2.bitwise_and(pixels, pixels, mask=is_foreground.view(np.uint8))
        inside = np.array([*cv2.sumElems(masked)[:3], np.count_nonzero(is_foreground)], np.int64)
        foreground += inside
        background += np.array([*cv2.sumElems(pixels)[:3], is_foreground.size], np.int64) - inside


def compute_region_force(*, image: Array, sums: Array, force: Array) -> None:
    channels = image.shape[3]
    for pixels, totals, result in zip(image, sums, force, strict=True):
        foreground, background = totals[:, :channels] / np.maximum(totals[:, 3:], 1)
        contrast = np.square(foreground - background).sum()
        if not (contrast and totals[:, 3].all()):
            result[:] = 0
            continue
        # The difference of two squared distances is linear in the color.
        slope = 2 * (foreground - background) / contrast
        coefficients = np.append(slope, -slope @ (foreground + background) / 2)
        rows = -(-_STRIP_PIXELS // result.shape[1])
        for top in range(0, len(result), rows):
            strip = slice(top, top + rows)
            cv2.transform(pixels[strip].astype(np.float32), coefficients[None], result[strip])
