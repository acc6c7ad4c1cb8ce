"""Frame sources: a video file, a directory of frames, or still images."""
