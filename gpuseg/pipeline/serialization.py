"""The stored form of results and settings. The keys are a file format, and outlive field names."""

from typing import Any

from gpuseg.pipeline.review import ReviewItem
from gpuseg.regions import RegionSettings
from gpuseg.tracking import TrackedObject


def serialize_object(tracked: TrackedObject) -> dict[str, Any]:
    return {
        "id": tracked.id,
        "state": tracked.state,
        "confidence": tracked.confidence,
        "area": tracked.area,
        "box": tracked.box,
    }


def serialize_review_item(item: ReviewItem) -> dict[str, Any]:
    return {
        "frame": item.frame,
        "object": item.object,
        "reason": item.reason,
        "confidence": item.confidence,
    }


def serialize_region_settings(settings: RegionSettings) -> dict[str, Any]:
    return {
        "method": settings.method,
        "seeds": settings.seeds,
        "distance": settings.distance,
        "update": settings.update,
        "connected": settings.connected,
    }
