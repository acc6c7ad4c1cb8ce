"""The demo's clip as a video, with the ground-truth position of its fish."""

from functools import cache

import cv2
import numpy as np

from gpuseg.demo.scene import render_clip
from gpuseg.geometry import Box
from tests.io.videos import make_video


class DemoClip:
    def __init__(self, shape, frame_count):
        self.frame_count = frame_count
        self.frames, self.masks = zip(*render_clip(shape, frame_count), strict=True)

    def write_video(self, path):
        return make_video(path, self.frames, rate=30, options={"preset": "veryfast"})

    def get_box(self, index):
        x, y, width, height = cv2.boundingRect(self.masks[index].view(np.uint8))
        return Box(x - 2, y - 2, width + 4, height + 4)

    def get_center(self, index):
        """Return the [x, y] of the mask pixel that is farthest from the boundary."""
        distance = cv2.distanceTransform(self.masks[index].view(np.uint8), cv2.DIST_L2, 3)
        return list(cv2.minMaxLoc(distance)[3])


create_clip = cache(DemoClip)
