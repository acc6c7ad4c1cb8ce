"""Reading and writing frames, masks and results. This package imports no algorithm."""

from gpuseg.io.images import read_image
from gpuseg.io.masks import read_mask
from gpuseg.io.prompts_file import read_prompts
from gpuseg.io.run.reader import Run, RunFrame, read_run
from gpuseg.io.run.writer import RunWriter
from gpuseg.io.sources.clip import Clip, SourceFrame, open_clip

__all__ = [
    "Clip",
    "Run",
    "RunFrame",
    "RunWriter",
    "SourceFrame",
    "open_clip",
    "read_image",
    "read_mask",
    "read_prompts",
    "read_run",
]
