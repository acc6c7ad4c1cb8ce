"""Level sets.

phi, force: (B, H, W) float32, positive for foreground.
is_active: (B, ceil(H / CELL), ceil(W / CELL)) bool, the cells to evolve.
image: (B, H, W, C) uint8, C being 1 or 3.
sums: (B, 2, 4) int64, foreground first: the channels, and the pixel count in the last.
"""

from dataclasses import dataclass
from typing import Protocol

from gpuseg.backend.protocol.device import Array

MAX_DISTANCE = 32
# A tile's halo allows this many steps in one launch.
MAX_STEPS = 8
# The side of a cell, the unit of activation. Cells at the right and bottom may be truncated.
CELL_SIZE = 8
# The width of a cell's halo, the pixels around it that take part in its steps.
CELL_HALO = 2
# The opposing force, summed over 2 x 2 pixels and in units of mu, that activates a cell. A dot, or
# a line one or two pixels wide, needs about 3.5 to outweigh its length penalty.
ACTIVATION_FORCE = 3.25


@dataclass(frozen=True)
class EvolutionRule:
    """Semi-implicit steps of dphi/dt = delta(phi) [force + mu div(g grad phi / |grad phi|)].

    delta(phi) is 1 / (1 + (phi / delta_width)^2), and |grad phi| is sqrt(dx^2 + dy^2 + flatness^2).
    `time_step`, `delta_width` and `flatness` are above 0.
    """

    steps: int
    mu: float
    time_step: float
    delta_width: float
    flatness: float
    # The cap on |phi|, so that any pixel can still change sign.
    limit: float


class LevelSetOps(Protocol):
    def signed_distance(self, *, plane: Array, level: float, distance: Array) -> None:
        """Write the distance to the outline of `plane > level`, positive inside.

        It is 0.5 plus the Euclidean distance, at most MAX_DISTANCE, to the nearest pixel that has
        one of its four neighbors on the other side. The image's border is not an outline.

        plane, distance (written): (B, H, W) float32.
        """

    def evolve_level_set(
        self, *, phi: Array, force: Array, edges: Array | None, rule: EvolutionRule, evolved: Array
    ) -> None:
        """Take from 1 to MAX_STEPS Jacobi steps, with forward differences and no flux at borders.

        force: (B, H, W) float32.
        edges: (B, H, W) float32, the weight g; None for 1.
        evolved: (B, H, W) float32, written; not `phi` itself.
        """

    def activate_cells(self, *, phi: Array, force: Array, mu: float, is_active: Array) -> None:
        """Write `is_active`: the cells in which the contour lies or may appear.

        The opposing force is `force` times minus the sign of `phi`. A 2 x 2 block is a pixel and
        those to its left and above, with replicated borders. A cell is active if one of its blocks
        has both signs of phi or positive opposing forces that sum to over ACTIVATION_FORCE * `mu`,
        or if the sum of its own opposing forces is positive.
        """

    def evolve_cells(
        self, *, phi: Array, force: Array, rule: EvolutionRule, horizon: float, is_active: Array
    ) -> None:
        """Update `phi` with the steps of `evolve_level_set` in each active cell.

        Each cell works on a copy of itself and its RIM, in which the outermost pixels are fixed. So
        are those outside the image, which replicate the nearest pixel. A pixel is unconverged if it
        changed sign, or changed by more than |phi| / `horizon`. This allocates, so a graph cannot
        capture it.

        is_active: updated, to the cells that hold an unconverged pixel or one of its 4 neighbors.
        """

    def sum_regions(self, *, image: Array, phi: Array, sums: Array) -> None:
        """Add the pixels of `image` on each side of the contour of `phi` to `sums`."""

    def compute_region_force(self, *, image: Array, sums: Array, force: Array) -> None:
        """Write the Chan-Vese `force` of `image`: 1 at the foreground's mean, -1 at the other's.

        It is 0 everywhere if `sums` has an empty side or two equal means.
        """
