"""Following objects from one frame to the next."""

from gpuseg.tracking.config import TrackerConfig
from gpuseg.tracking.results import FrameResult, TrackedObject
from gpuseg.tracking.tracker import Tracker, TrackerBatch

__all__ = ["FrameResult", "TrackedObject", "Tracker", "TrackerBatch", "TrackerConfig"]
