"""The cues, in the order in which their evidence is added."""

from gpuseg.tracking.cues.background import BackgroundCue
from gpuseg.tracking.cues.base import Cue
from gpuseg.tracking.cues.clusters import ClusterCue
from gpuseg.tracking.cues.cohesion import CohesionCue
from gpuseg.tracking.cues.color import ColorCue
from gpuseg.tracking.cues.features import FeatureCue
from gpuseg.tracking.cues.motion import MotionCue
from gpuseg.tracking.cues.other_objects import OtherObjectCue
from gpuseg.tracking.cues.position import PositionCue

# The evidence of these is pooled within color clusters, which extends it to the color edges.
POOLED_CUES: tuple[type[Cue], ...] = (
    PositionCue,  # It initializes the evidence, so it is the first.
    MotionCue,
    FeatureCue,
    ColorCue,
    ClusterCue,
    BackgroundCue,
)
# These are penalties, which pooling would spread over the object's own colors.
UNPOOLED_CUES: tuple[type[Cue], ...] = (CohesionCue, OtherObjectCue)
