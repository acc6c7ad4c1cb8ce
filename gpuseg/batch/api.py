"""`gpuseg.run_batch`."""

import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from gpuseg.backend import parse_device
from gpuseg.batch.dispatch import Dispatcher
from gpuseg.batch.jobs import BatchOptions
from gpuseg.batch.local import create_local_clients
from gpuseg.batch.report import BatchReport, check_summary_path
from gpuseg.checks import check_integer
from gpuseg.errors import DeviceError, InputError
from gpuseg.exports import check_exports
from gpuseg.io.files import PathLike
from gpuseg.io.run import RunDirectory
from gpuseg.pipeline.job import check_decoder
from gpuseg.tracking.config import TrackerConfig, resolve_config


def run_batch(
    manifest: PathLike | Iterable[Mapping[str, object]],
    output: PathLike,
    device: str = "auto",
    quality: str = "standard",
    *,
    config: TrackerConfig | None = None,
    exports: str | Sequence[str] = (),
    workers: int | None = None,
    videos: int | None = None,
    ray: str | None = None,
    decoder: str = "auto",
    overwrite: bool = False,
    timeout: float = 300,
    progress: Callable[[BatchReport], None] | None = None,
) -> BatchReport:
    """Track each job of `manifest` into `output/<name>/`, as `gpuseg batch` does.

    An invalid argument raises before any job starts. A failed job is listed in the report's
    `failed`, and raises nothing.

    Args:
        manifest: A JSON Lines file, a directory in the DAVIS layout, or one dict per job.
        output: The directory for the run directories and batch.json.
        device: `auto`, `cpu`, `cuda` for every visible GPU, or `cuda:N`.
        quality, config, exports, decoder: As for `track_to_folder`, applied to every job.
        workers: The process count. Default: one per GPU, or one per core if there is no GPU.
        videos: The number of videos in a worker's step. Default: 8 on a GPU, 1 on the CPU.
        ray: The address of a Ray cluster, or `auto`. Default: run on this machine.
        overwrite: Rerun complete jobs, and replace runs of other inputs or commands.
        timeout: The seconds without progress after which a job fails. `math.inf` disables it.
        progress: Called with the report several times a second. Raising stops the batch.

    >>> run_batch("jobs.jsonl", "out", exports=["coco"]).failed  # doctest: +SKIP
    []
    """
    from gpuseg.batch.manifest import read_jobs  # Workers would spend 0.1 s importing pydantic.

    parse_device(device)
    config = resolve_config(quality, config)
    for name, count in (("workers", workers), ("videos", videos)):
        if count is not None:
            check_integer(count, name, 1)
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise InputError(f"timeout is {timeout!r}, expected a positive number of seconds")
    check_decoder(decoder)
    exports, directory = check_exports(exports), Path(output).absolute()
    options = BatchOptions(directory, device, config, decoder, exports, overwrite, workers, videos)
    jobs = read_jobs(manifest, directory)
    check_summary_path(Path(output))
    if ray is None:
        worker_pool = create_local_clients(options, len(jobs))
    elif find_spec("ray") is None:
        # The version must match the marker on the `ray` extra in pyproject.toml.
        requirement = f"Python 3.14 or older (this is {platform.python_version()})"
        raise DeviceError(f"Ray is not installed: install gpuseg[ray] on {requirement}")
    else:
        from gpuseg.batch.cluster import create_ray_clients

        worker_pool = create_ray_clients(options, len(jobs), ray)
    report = BatchReport(Path(output), (job.name for job in jobs))
    with RunDirectory(output).lock(), worker_pool as clients:
        Dispatcher(jobs, options, clients, timeout).run(report, progress)
    return report
