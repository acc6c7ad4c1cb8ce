"""Jobs over whole clips and directories: tracking, regions, segmentation and evaluation."""

from gpuseg.pipeline.api import track

__all__ = ["track"]
