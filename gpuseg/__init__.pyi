from . import metrics
from .algorithms.clustering import Clusters, kmeans
from .algorithms.connectivity import connected_regions
from .algorithms.levelset import chan_vese, evolve_contour
from .algorithms.palette import color_histogram, dominant_colors, image_seeds, salient_colors
from .algorithms.saliency import saliency_map
from .batch import BatchReport, JobReport, run_batch
from .errors import (
    CancelledError,
    DamagedInputError,
    DeviceError,
    GpusegError,
    InputError,
    OutputError,
)
from .exports import export
from .frame import Frame
from .models import Model, learn, load_model
from .pipeline import track
from .pipeline.job import RunReport, track_to_folder
from .pipeline.preview import preview
from .pipeline.regions import segment_regions
from .prompts import Prompt
from .regions import RegionResult, RegionSegmenter, RegionSettings
from .stills import segment_box, segment_clicks
from .tracking import FrameResult, TrackedObject, Tracker, TrackerBatch, TrackerConfig

__version__: str
__all__ = [
    "BatchReport", "CancelledError", "Clusters", "DamagedInputError", "DeviceError", "Frame",
    "FrameResult", "GpusegError", "InputError", "JobReport", "Model", "OutputError", "Prompt",
    "RegionResult", "RegionSegmenter", "RegionSettings", "RunReport", "TrackedObject", "Tracker",
    "TrackerBatch", "TrackerConfig", "chan_vese", "color_histogram", "connected_regions",
    "dominant_colors", "evolve_contour", "export", "image_seeds", "kmeans", "learn", "load_model",
    "metrics", "preview", "run_batch", "saliency_map", "salient_colors", "segment_box",
    "segment_clicks", "segment_regions", "track", "track_to_folder",
]  # fmt: skip
