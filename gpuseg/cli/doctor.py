"""`gpuseg doctor`."""

import os
import platform
from collections.abc import Callable
from importlib import import_module

from gpuseg import __version__
from gpuseg.backend import Backend, get_cuda_error, select_backend
from gpuseg.backend.cuda.device import describe_platform
from gpuseg.cli.terminal import format_count, print_result
from gpuseg.demo.scene import render_clip
from gpuseg.doctor import throughput
from gpuseg.doctor.operations import check_operations
from gpuseg.errors import DeviceError
from gpuseg.metrics import jaccard
from gpuseg.tracking import Tracker

# Change this, and the README, once the tests have passed on a GPU.
KERNEL_STATUS = (
    "So far the project has compiled its CUDA kernels with NVRTC and executed them on a host"
    " emulator only, never on a real GPU."
)

CHECK_FAILED = 1

_LIBRARIES = {"NumPy": "numpy", "SciPy": "scipy", "OpenCV": "cv2", "Pillow": "PIL", "CuPy": "cupy"}
_CHECK_SHAPE = (135, 240)
_CHECK_STEP_COUNT = 3
# Rounding differs between the devices, and each step starts from the one before.
_MIN_IOU = 0.95


def run_doctor(full: bool, device: str) -> int:
    """Print the report, each line as soon as it is known, and return the exit status."""
    if device != "auto":
        select_backend(device)  # A device that was named has to work.
    _print_row("gpuseg", __version__)
    _print_row("Python", f"{platform.python_version()} on {platform.platform()}")
    for name, module in _LIBRARIES.items():
        _print_row(name, _get_version(module))
    _print_row("Decoder", _describe_decoder())
    backend = select_backend(device)
    if device == "auto":
        cause = get_cuda_error() or "this machine has a working GPU"
        _print_row("Device", f"auto picks {backend.device.description}: {cause}")
    else:
        _print_row("Device", backend.device.description)
    _print_row("Kernels", KERNEL_STATUS)
    if backend.device.name == "cpu":
        if full:
            _print_row("Result", "FAILED: --full checks a GPU, and the device is cpu")
        return CHECK_FAILED if full else 0

    _print_row("CUDA", describe_platform(_get_gpu_index(backend)))
    checks: dict[str, Callable[[Backend], bool]] = {"GPU check": _check_tracker}
    if full:
        checks |= {"Operations": _check_operations, "NVDEC": _check_decoders, "Speed": _show_speed}
    failed = [name for name, check in checks.items() if not _run_check(name, check, backend)]
    _print_row("Result", f"FAILED: {', '.join(failed)}" if failed else "passed")
    return CHECK_FAILED if failed else 0


def _run_check(name: str, check: Callable[[Backend], bool], gpu: Backend) -> bool:
    try:
        with gpu.device.activate():
            return check(gpu)
    except DeviceError as error:
        _print_row(name, f"FAILED: {error}")
        return False


def _check_tracker(gpu: Backend) -> bool:
    (first, mask), *rest = render_clip(_CHECK_SHAPE, 1 + _CHECK_STEP_COUNT)
    on_gpu, on_cpu = (Tracker(first, mask, device) for device in (gpu.device.name, "cpu"))
    iou = min(jaccard(on_gpu.step(rgb).labels, on_cpu.step(rgb).labels) for rgb, _ in rest)
    text = f"over {_CHECK_STEP_COUNT} tracker steps, the lowest IoU with the CPU is {iou:.3f}"
    has_passed = iou >= _MIN_IOU
    _print_row(
        "GPU check", f"passed: {text}" if has_passed else f"FAILED: {text}; use --device cpu"
    )
    return has_passed


def _check_operations(gpu: Backend) -> bool:
    results = check_operations(gpu)
    failures = {name: result.failure for name, result in results.items() if result.failure}
    for name, failure in failures.items():
        _print_row("Operation", f"FAILED: {name}: {failure}")
    worst = max(results, key=lambda name: results[name].mismatch_ratio)
    _print_row(
        "Operations",
        f"{len(results) - len(failures)} of {len(results)} agree with NumPy; the most differing"
        f" values are {results[worst].mismatch_ratio:.2%} of an output of {worst}",
    )
    return not failures


def _check_decoders(gpu: Backend) -> bool:
    from gpuseg.doctor.decoding import check_decoders  # Imports PyAV.

    os.environ.setdefault("SVT_LOG", "1")  # The AV1 encoder would print its whole configuration.
    has_passed = True
    for result in check_decoders(_get_gpu_index(gpu)):
        _print_row("NVDEC", f"{'FAILED: ' * result.has_failed}{result.codec}: {result.outcome}")
        has_passed &= not result.has_failed
    return has_passed


def _show_speed(gpu: Backend) -> bool:
    height, width = throughput.FRAME_SHAPE
    for video_count, rate in throughput.measure_frame_rates(gpu).items():
        videos = f"{format_count(video_count, 'video')} of {width}x{height} on the GPU"
        _print_row("Speed", f"{rate:,.0f} frames a second for {videos}")
    return True


def _get_gpu_index(gpu: Backend) -> int:
    return int(gpu.device.name.removeprefix("cuda:"))


def _print_row(name: str, text: str) -> None:
    print_result(f"{name:10} {text}")


def _get_version(module: str) -> str:
    try:
        return getattr(import_module(module), "__version__", "version unknown")
    except ImportError as error:
        return "not installed" if error.name == module else "installed, but cannot be loaded"


def _describe_decoder() -> str:
    try:
        import av
    except ImportError:
        return "none, as PyAV cannot be loaded: only directories of frames can be read"
    return f"PyAV {av.__version__} with FFmpeg {av.ffmpeg_version_info}"
