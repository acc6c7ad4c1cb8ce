"""Whole frames split into regions of similar color: Da Rugna and Konik (2008)."""

from gpuseg.regions.segmenter import RegionResult, RegionSegmenter
from gpuseg.regions.settings import RegionSettings

__all__ = ["RegionResult", "RegionSegmenter", "RegionSettings"]
