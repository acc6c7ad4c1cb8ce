"""Segmentation of single images, by a learned category or from a box or clicks."""

from gpuseg.stills.prompted import segment_box, segment_clicks

__all__ = ["segment_box", "segment_clicks"]
