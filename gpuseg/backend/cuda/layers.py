"""Launches of kernels/layers.cu. The contracts are in `protocol/layers.py`."""

from gpuseg.backend.cuda.operations import create_operation, per_pixel
from gpuseg.backend.protocol.layers import LayerOps

warp_foreground = create_operation(LayerOps.warp_foreground, per_pixel("color"))
warp_shape = create_operation(LayerOps.warp_shape, per_pixel("mean_shape"))
warp_background = create_operation(LayerOps.warp_background, per_pixel("color"))
update_foreground = create_operation(LayerOps.update_foreground, per_pixel("color"))
update_background = create_operation(LayerOps.update_background, per_pixel("color"))
