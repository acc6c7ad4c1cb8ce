"""The backend interface: an array namespace, a device, and named operations grouped by topic.

An operation is one pass over the pixels. It takes contiguous arrays with a leading axis of B slots
and writes its results into arrays that the caller allocated. It has the same name and signature
here, in `backend/numpy/<topic>.py` and in `backend/cuda/<topic>.py`. A parameter is only read
unless it is documented as written, updated or added to. A topic's constants serve both backends.
"""

from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any

from gpuseg.backend.protocol.clustering import ClusteringOps
from gpuseg.backend.protocol.cohesion import CohesionOps
from gpuseg.backend.protocol.device import Array, Device
from gpuseg.backend.protocol.evidence import EvidenceOps
from gpuseg.backend.protocol.features import FeatureOps
from gpuseg.backend.protocol.flow import FlowOps
from gpuseg.backend.protocol.frames import FrameOps
from gpuseg.backend.protocol.layers import LayerOps
from gpuseg.backend.protocol.levelset import LevelSetOps
from gpuseg.backend.protocol.lighting import LightingOps
from gpuseg.backend.protocol.palette import PaletteOps
from gpuseg.backend.protocol.presence import PresenceOps
from gpuseg.backend.protocol.regions import RegionOps
from gpuseg.backend.protocol.saliency import SaliencyOps
from gpuseg.backend.protocol.stills import StillOps
from gpuseg.backend.protocol.windows import WindowOps

__all__ = ["TOPICS", "Array", "Backend", "Device", "import_topics", "list_operations"]


@dataclass(frozen=True, eq=False)
class Backend:
    xp: Any
    device: Device
    saliency: SaliencyOps
    clustering: ClusteringOps
    palette: PaletteOps
    regions: RegionOps
    frames: FrameOps
    features: FeatureOps
    flow: FlowOps
    layers: LayerOps
    evidence: EvidenceOps
    levelset: LevelSetOps
    windows: WindowOps
    cohesion: CohesionOps
    lighting: LightingOps
    presence: PresenceOps
    stills: StillOps


TOPICS = {it.name: it.type for it in fields(Backend) if it.name not in ("xp", "device")}


def import_topics(package: str) -> dict[str, Any]:
    """Import `package`.<topic> for every topic, and return the modules as fields of `Backend`."""
    return {topic: import_module(f"{package}.{topic}") for topic in TOPICS}


def list_operations() -> list[str]:
    """Return the name of every operation, as `topic.operation`."""
    return [f"{it}.{name}" for it, ops in TOPICS.items() for name in vars(ops) if name[0] != "_"]
