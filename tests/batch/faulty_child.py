"""A worker process with optional emulated GPUs, in which a clip's name triggers a fault."""

import ctypes
import faulthandler
import os
import signal
import time
from pathlib import Path

import pytest

from gpuseg.batch.child import serve_requests
from gpuseg.errors import DeviceError
from gpuseg.io.sources.frame_directory import FrameDirectory

original_frames = FrameDirectory.frames


def read_frames_with_faults(directory):
    clip = directory._files[0].parent
    name = clip.name
    for item in original_frames(directory):
        if name.startswith("slow"):
            time.sleep(0.05)
        if item.index == 2:
            while name.startswith("gated") and not clip.with_name("gate").exists():
                time.sleep(0.05)
            if name == "segfault":
                faulthandler.disable()
                ctypes.string_at(0)
            if name == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            if name == "device-error":
                raise DeviceError("cuda:0 failed: an illegal memory access")
            if name == "bug":
                raise ZeroDivisionError("oops")
        yield item


def emulate_gpus(gpu_count):
    from support import cupy_standin
    from support.cupy_standin.gpu import gpu

    cupy_standin.install(pytest.MonkeyPatch())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpu.device_count = gpu_count if visible is None else len([*filter(None, visible.split(","))])


def inject_faults():
    FrameDirectory.frames = read_frames_with_faults
    if gpu_count := os.environ.get("EMULATED_GPU_COUNT"):
        emulate_gpus(int(gpu_count))


if __name__ == "__main__":
    if "FAIL_RESTART" in os.environ and Path("workers").exists():
        raise SystemExit(7)
    Path("workers").mkdir(exist_ok=True)
    Path("workers", str(os.getpid())).write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
    inject_faults()
    serve_requests()
