"""The settings of region segmentation."""

from dataclasses import dataclass

from gpuseg.algorithms.peaks import MAX_PEAKS
from gpuseg.backend.protocol.clustering import MAX_CLUSTERS
from gpuseg.checks import check_choice, check_integer
from gpuseg.errors import InputError

METHODS = ("km", "ookm", "sokm", "meanshift")
DISTANCES = ("rgb", "outline")
# The uint8 cluster ids that remain when the object has the maximum number of colors.
MAX_SEEDS = MAX_CLUSTERS - MAX_PEAKS


@dataclass(frozen=True)
class RegionSettings:
    """How to segment a frame. The defaults are the paper's Algorithm 2.

    method: `km` is K-means from the frame's own colors. `ookm` adds the object's dominant colors
        as seeds, and `sokm` its salient ones. `meanshift` is the paper's baseline.
    seeds: how many seeds come from each frame, or how many groups mean shift makes. More give
        smaller regions. None derives the count from each frame.
    distance: `outline` makes the color differences found across the object's outline count most,
        which gives less leakage, more regions and less faithful hues.
    update: track the object, and update its colors as it changes.
    connected: also number the connected regions.
    """

    method: str = "sokm"
    seeds: int | None = None
    distance: str = "rgb"
    update: bool = False
    connected: bool = False

    def __post_init__(self) -> None:
        check_choice(self.method, "method", METHODS)
        check_choice(self.distance, "distance", DISTANCES)
        if self.seeds is not None:
            check_integer(self.seeds, "seeds", 1, MAX_SEEDS)
        if self.update and not self.has_object_seeds:
            raise InputError(
                f"update needs method ookm or sokm: {self.method} has no object colors"
            )
        if self.method == "meanshift" and self.distance != "rgb":
            raise InputError(f"the {self.distance} distance is for K-means, not for meanshift")

    @property
    def has_object_seeds(self) -> bool:
        return self.method in ("ookm", "sokm")
