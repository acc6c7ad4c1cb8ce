"""The speed tables match the measurements, and the GPU peers compute the same as gpuseg."""

import json
import shutil
from pathlib import Path

import pytest

from bench import __main__ as command
from bench import gpu_peers, report
from bench.frame_source import FrameSource
from bench.gpu_cases import CASES
from bench.rows import build_rows
from bench.tables import format_full_table, format_target_table


def make_record(seconds, peer=None, work="w", items=1, target=None, **extra):
    fields = {"work": work, "case": "c", "peer": peer, "items": items, "target": target or {}}
    return {"stats": {"data": seconds}, "extra_info": fields | extra}


def make_rows(*benchmarks):
    return build_rows({"benchmarks": benchmarks})


def test_row_has_median_per_item_and_fastest_peer():
    record = make_record([0.02, 0.04, 0.06], items=10, target={"speedup": 20}, note="IoU 1")
    failed = {"stats": {"data": [1e-9]}, "extra_info": {}}
    rows = make_rows(make_record([3], "slow"), record, make_record([0.1], "quick"), failed)
    cells = "| w | c | 4 ms ±25% | quick | 100 ms (once) | 25x |"
    assert format_target_table(rows).splitlines()[2:] == [f"{cells} 20x | met |"]
    assert format_full_table(rows).splitlines()[2:] == [f"{cells} IoU 1; slow 3 s |"]


@pytest.mark.parametrize(
    ("target", "peers", "is_met"),
    [
        ({"speedup": 3}, [2], False),
        ({"speedup": 1 / 4}, [0.3], True),
        ({"speedup": 3}, [], None),
        ({"seconds": 2}, [], True),
        ({"seconds": 0.5, "speedup": 2}, [9], False),
    ],
)
def test_target_is_met_only_if_all_limits_hold(target, peers, is_met):
    (row,) = make_rows(
        make_record([1], target=target), *(make_record([seconds], "peer") for seconds in peers)
    )
    assert row.is_met is is_met


def test_gpu_row_uses_event_times():
    rows = make_rows(make_record([5e-5] * 2, target={"seconds": 15e-6}, events=[1e-5] * 2))
    assert rows[0].is_met and "50 µs from Python" in format_full_table(rows)


def test_merge_reports_replaces_whole_rows():
    earlier = [make_record([1]), make_record([2], "peer"), make_record([3], work="other")]
    merged = report.merge_reports(
        {"benchmarks": earlier, "runs": ["a"]},
        {"benchmarks": [make_record([5]), make_record([9], "peer", work="other")], "runs": ["b"]},
    )
    assert [(row.work, row.measurement.seconds, row.peers) for row in build_rows(merged)] == [
        ("w", 5, []),
        ("other", 3, []),
    ]


@pytest.fixture
def pages(tmp_path, monkeypatch):
    """Copies of speed.md and timings.md, which `report` updates instead of the originals."""
    for name in ("SPEED_PAGE", "TIMINGS_PAGE"):
        monkeypatch.setattr(report, name, Path(shutil.copy(getattr(report, name), tmp_path)))
    return report.SPEED_PAGE, report.TIMINGS_PAGE


def read_pages(pages):
    """Return each page's text before and after its GPU heading."""
    return [page.read_text(encoding="utf-8").split("## On a GPU") for page in pages]


def publish_gpu_report(directory):
    table = {"title": "Kernels", "header": ["kernel"], "rows": [["k"]]}
    records = [make_record([1], work="targeted", target={"seconds": 2}), make_record([1])]
    records.append({"extra_info": {"table": table}})
    path = directory / "gpu.json"
    path.write_text(json.dumps({"benchmarks": records, "runs": ["Measured in a test."]}))
    return command.main(["--publish", str(path)])


def test_publish_writes_targets_to_speed_page_and_all_rows_to_timings_page(tmp_path, pages):
    before = read_pages(pages)
    assert publish_gpu_report(tmp_path) == 0
    (speed_cpu, speed_gpu), (timings_cpu, timings_gpu) = read_pages(pages)
    assert [speed_cpu, timings_cpu] == [cpu for cpu, _ in before]
    for text in ("Measured in a test.", "| targeted | c |"):
        assert text in speed_gpu and text in timings_gpu
    for text in ("| w | c |", "### Kernels"):
        assert text not in speed_gpu and text in timings_gpu


def test_publish_changes_no_page_if_a_section_is_missing(tmp_path, pages):
    pages[1].write_text("# Timings")
    before = read_pages(pages)
    with pytest.raises(ValueError, match=r"timings\.md has 0 sections for device gpu"):
        publish_gpu_report(tmp_path)
    assert read_pages(pages) == before


@pytest.mark.slow
def test_docs_option_updates_cpu_sections(tmp_path, monkeypatch, pages):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # It would disable timing.
    before = read_pages(pages)
    options = "--docs", "-o", str(tmp_path / "out"), "bench/test_stages.py", "-k"
    assert command.main([*options, "color_histogram and (352x288 or 1080p)"]) == 0
    after = read_pages(pages)
    for (cpu, gpu), (_, original_gpu) in zip(after, before, strict=True):
        assert "| `color_histogram` | 1080p, rendered |" in cpu
        assert gpu == original_gpu
    assert (tmp_path / "speed-cpu-targets.png").exists()
    assert len(build_rows(json.loads((tmp_path / "out" / "cpu.json").read_text()))) == 4
    assert command.main([*options, "nothing"])
    assert read_pages(pages) == after


@pytest.mark.parametrize("work", CASES)
@pytest.mark.parametrize("name", ["numpy", pytest.param("torch", marks=pytest.mark.optional)])
def test_gpu_peer_passes_its_check_on_cpu(name, work, tmp_path):
    pytest.importorskip(name)
    is_torch = name == "torch"
    library = gpu_peers.Torch("cpu") if is_torch else gpu_peers.Cupy("numpy", "scipy.ndimage")
    call, check = CASES[work](library, FrameSource(None, tmp_path).get_image("352x288"))
    result = library.to_host(call())
    assert check(result) and not check(result[::-1])
