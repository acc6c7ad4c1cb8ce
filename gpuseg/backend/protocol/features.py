"""Per-pixel features of an RGB image.

color: (B, H, W, 4) float32: Y = (R + 2G + B) / 4, Co = R - B, Cg = G - (R + B) / 2 and 0, all
    exact. A color distance is the sum of the absolute differences in the first three.
features: (B, D, H, W) uint8.
"""

from typing import Protocol

from gpuseg.backend.protocol.device import Array

FEATURE_NAMES = (
    "brightness",
    "red-blue",
    "green-magenta",
    "contrast",
    "upright edges",
    "diagonal edges",
)
FEATURE_LEVELS = 256
# Joint color bins along brightness, red-blue and green-magenta.
COLOR_BINS = (16, 16, 16)
FEATURE_COUNT = len(FEATURE_NAMES)
PATCH_RADIUS = 2
# Squared gradients at which the edge weight and the orientation features are halved.
EDGE_ENERGY = 400.0
NOISE_ENERGY = 16.0


class FeatureOps(Protocol):
    def convert_colors(self, *, image: Array, color: Array, bins: Array, edges: Array) -> None:
        """Convert `image`, (B, H, W, 3) uint8, to `color`, and write `bins` and `edges`.

        bins: (B, H, W) uint16, a flat index into COLOR_BINS. Y falls in bin Y // 16, and a chroma c
            in bin 8 + floor(9c / (|c| + 32)), since most colors are near gray.
        edges: (B, H, W) float32, the level set's g: 1 / (1 + (a^2 + b^2) / EDGE_ENERGY), for the
            color distances a and b to the pixels to the right and below.
        """

    def stretch_colors(self, *, color: Array, stretched: Array) -> None:
        """Convert `color` to bytes for K-means, with more weight on hue than RGB gives it.

        stretched: (B, H, W, 3) uint8, written: Y, 128 + 1.25 Co and 128 + 1.75 Cg, clipped and
            floored.
        """

    def extract_features(self, *, color: Array, features: Array) -> None:
        """Write the FEATURE_COUNT `features` of each pixel of `color`, in FEATURE_NAMES order.

        With <> the mean over a 5 x 5 binomial window, (x, y) the central differences of Y, E = <xx
        + yy> and k = 127 / (E + NOISE_ENERGY), they are these, rounded and clipped:
            <Y>, 128 + <Co>, 128 + <Cg>, 24 E^(1/4), 128 + k <xx - yy>, 128 + k <2xy>
        """

    def count_features(self, *, features: Array, foreground: Array, counts: Array) -> None:
        """Count the levels of `features` on the foreground and on the background.

        foreground: (B, H, W) float32, thresholded at 0.5.
        counts: (B, D, 2, FEATURE_LEVELS) int32, foreground first, added to.
        """

    def add_feature_evidence(self, *, features: Array, tables: Array, evidence: Array) -> None:
        """Add the table entry of each of `features` to `evidence`, (B, H, W) float32.

        tables: (B, D, FEATURE_LEVELS) float32, the weighted log likelihood ratio of each level.
        """
