"""The tracker with one part removed, as changes to a `TrackerConfig`."""

from dataclasses import asdict

from gpuseg import TrackerConfig

_STANDARD, _PAPER = (
    asdict(TrackerConfig.from_preset(it)) for it in ("standard", "feature-relevance")
)
_FEATURES_ONLY = {name: value for name, value in _PAPER.items() if value != _STANDARD[name]}

ABLATIONS = {
    "full": {},
    "no-salient-seeds": {"salient_seeds": False},
    "equal-weights": {"feature_relevance": False},
    "no-features": {"feature_weight": 0},
    "no-joint-colour": {"color_weight": 0, "patch_color_weight": 0},
    "no-clusters": {"cluster_weight": 0, "pooling_weight": 0},
    "no-motion": {"motion_weight": 0, "lag_weight": 0},
    "no-background": {"background_weight": 0, "fixed_background_weight": 0},
    "no-shape": {"shape_weight": 0, "area_deficit_weight": 0},
    "no-rigid-shape": {"rigid_inside_weight": 0, "rigid_outside_weight": 0},
    "no-outlier-penalty": {"outlier_weight": 0},
    "no-edge-detail": {"refine_edges": False},
    "features-only": _FEATURES_ONLY,
    "features-only-equal": _FEATURES_ONLY | {"feature_relevance": False},
}
