"""Dense optical flow between two canvases, coarse to fine."""

from gpuseg.backend import Array, Backend

# Pixel size at each level, in canvas pixels. Full resolution costs twice as much as all other
# levels together, and does not improve tracking.
_SCALES = (2, 4, 8, 16)


class FlowPyramid:
    """Flow buffers for a canvas whose sides are multiples of 16. A graph can capture `update`.

    Write opponent colors to `color` and `previous`, each (B, H, W, 4). After `update`, `flow` is
    (B, H / 2, W / 2, 2): each pixel's displacement to the previous frame, at that resolution.
    """

    def __init__(self, backend: Backend, batch: int, height: int, width: int) -> None:
        self._ops = backend.flow
        self._batch = batch

        def allocate(count: int, scale: int, channels: int) -> Array:
            shape = count, height // scale, width // scale, channels
            return backend.xp.zeros(shape, dtype=backend.xp.float32)

        # Both images are stacked on the batch axis, so that one launch downsamples them.
        self._images = [allocate(2 * batch, scale, 4) for scale in (1, *_SCALES)]
        self._matched = [allocate(batch, scale, 2) for scale in _SCALES]
        self._refined = [allocate(batch, scale, 2) for scale in _SCALES]
        self.color, self.previous = self._split_batch(self._images[0])
        self.flow = self._refined[0]

    def update(self, motions: Array) -> None:
        """Compute `flow` from the (B, 2, 2, 3) predicted `motions` of foreground and background."""
        for larger, smaller in zip(self._images, self._images[1:], strict=False):
            self._ops.halve_colors(color=larger, result=smaller)
        coarse = None
        for level in reversed(range(len(_SCALES))):
            color, previous = self._split_batch(self._images[level + 1])
            matched, refined = self._matched[level], self._refined[level]
            self._ops.match_flow(
                color=color,
                previous=previous,
                motions=motions,
                scale=_SCALES[level],
                coarse=coarse,
                flow=matched,
            )
            self._ops.refine_flow(color=color, previous=previous, flow=matched, refined=refined)
            coarse = refined

    def _split_batch(self, images: Array) -> tuple[Array, Array]:
        return images[: self._batch], images[self._batch :]
