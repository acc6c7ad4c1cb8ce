"""The run directory: its layout, and reading and writing it."""

from gpuseg.io.run.directory import RunDirectory
from gpuseg.io.run.layout import STEM_PLACEHOLDER
from gpuseg.io.run.manifest import LABELS, MASKS, REGIONS, Manifest
from gpuseg.io.run.ownership import RunPlan

__all__ = ["LABELS", "MASKS", "REGIONS", "STEM_PLACEHOLDER", "Manifest", "RunDirectory", "RunPlan"]
