import pytest

from gpuseg.io import read_image
from tests.batch.clips import read_files, write_clip
from tests.batch.test_worker import run_jobs
from tests.io.videos import make_video


@pytest.mark.usefixtures("mock_decoder")
def test_gpu_worker_uses_nvdec_unless_decoder_is_software(cuda):
    job = write_clip("a", 2) | {"input": "a.mp4"}
    make_video("a.mp4", [read_image(f"a/{index}.bmp") for index in range(2)])
    assert run_jobs([job], device="cuda")["a"].decoder == "NVDEC on cuda:0"
    on_gpu = read_files("out/a/masks")
    assert run_jobs([job], device="cuda", decoder="software")["a"].decoder == "software"
    assert read_files("out/a/masks") == on_gpu
