"""Launches of kernels/features.cu. The contracts are in `protocol/features.py`."""

from typing import Any

from gpuseg.backend.cuda.launch import count_blocks, get_constant
from gpuseg.backend.cuda.operations import Launch, create_operation, per_pixel
from gpuseg.backend.protocol.features import FeatureOps


def _get_count_launch(a: Any) -> Launch:
    count, depth, height, width = a.features.shape
    grid = count_blocks(height * width, get_constant("features", "COUNT_PIXELS")), depth, count
    return grid, get_constant("features", "FEATURE_LEVELS"), {"pixel_count": height * width}


convert_colors = create_operation(FeatureOps.convert_colors, per_pixel("image"))
stretch_colors = create_operation(FeatureOps.stretch_colors, per_pixel("color"))
extract_features = create_operation(FeatureOps.extract_features, per_pixel("color"))
count_features = create_operation(FeatureOps.count_features, _get_count_launch)
add_feature_evidence = create_operation(
    FeatureOps.add_feature_evidence, per_pixel("evidence"), lambda a: {"depth": a.features.shape[1]}
)
