"""Saved timings, and the generated sections of docs/speed.md and docs/timings.md."""

import json
import os
import platform
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cpuinfo import get_cpu_info

from bench.rows import build_rows
from bench.tables import format_full_table, format_markdown_table, format_target_table
from bench.timing import REPOSITORY

SPEED_PAGE = REPOSITORY / "docs" / "speed.md"
TIMINGS_PAGE = REPOSITORY / "docs" / "timings.md"

type Report = dict[str, Any]


def read_results(path: Path) -> list[dict[str, Any]]:
    """Return the records in `path`, ignoring an incomplete last line from a killed process."""
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def describe_run(gpu_description: str | None, commit: str | None = None) -> str:
    """Describe the hardware and the code in one sentence. `commit` is for a copy without .git."""
    hardware = f"{os.cpu_count()} cores of {get_cpu_info().get('brand_raw', platform.machine())}"
    if gpu_description:
        hardware = f"{gpu_description} with {hardware}"
    return (
        f"Measured on {hardware}, {platform.system()}, Python {platform.python_version()},"
        f" at commit {commit or _get_commit()}."
    )


def merge_reports(earlier: Report, later: Report) -> Report:
    """Replace whole rows of `earlier` with those of `later`, so each ratio is from one run."""

    def get_row_key(benchmark: dict[str, Any]) -> tuple[str | None, str | None]:
        return benchmark["extra_info"].get("work"), benchmark["extra_info"].get("case")

    gpuseg_records = (
        record for record in later["benchmarks"] if not record["extra_info"].get("peer")
    )
    replaced = set(map(get_row_key, gpuseg_records))
    benchmarks = [record for record in earlier["benchmarks"] if get_row_key(record) not in replaced]
    benchmarks += [record for record in later["benchmarks"] if get_row_key(record) in replaced]
    order = list(dict.fromkeys(map(get_row_key, earlier["benchmarks"] + later["benchmarks"])))
    benchmarks.sort(key=lambda record: order.index(get_row_key(record)))
    return {"benchmarks": benchmarks, "runs": [*dict.fromkeys(earlier["runs"] + later["runs"])]}


def save_report(report: Report, output_directory: Path, device: str, plots: bool = True) -> str:
    """Write `<device>.json` and `<device>.md`, and return the Markdown."""
    summary = _format_summary(report, output_directory / f"speed-{device}" if plots else None)
    text = "\n".join([summary, "### Every figure\n", _format_timings(report)])
    (output_directory / f"{device}.json").write_text(json.dumps(report), encoding="utf-8")
    (output_directory / f"{device}.md").write_text(text, encoding="utf-8")
    return text


def update_docs(report: Report, device: str) -> None:
    """Rewrite the section for `device` ("cpu" or "gpu") of both pages, and its plots."""
    # Both pages are split first, so that a missing section leaves every file unchanged.
    surroundings = {page: _split_page(page, device) for page in (SPEED_PAGE, TIMINGS_PAGE)}
    sections = {
        SPEED_PAGE: _format_summary(report, SPEED_PAGE.with_name(f"speed-{device}")),
        TIMINGS_PAGE: "\n".join([_format_runs(report), _format_timings(report)]),
    }
    for page, (before, after) in surroundings.items():
        page.write_text(f"{before}{sections[page]}\n{after}", encoding="utf-8")


def _split_page(page: Path, device: str) -> tuple[str, str]:
    """Return the text before and after the generated section for `device`."""
    start, end = f"<!-- python -m bench: {device} -->\n", "<!-- end -->"
    parts = re.split(f"(?s){re.escape(start)}.*?{end}", page.read_text(encoding="utf-8"))
    if len(parts) != 2:
        raise ValueError(f"{page} has {len(parts) - 1} sections for device {device}, expected 1")
    return parts[0] + start, end + parts[1]


def _format_runs(report: Report) -> str:
    return " ".join(report["runs"]) + "\n"


def _format_summary(report: Report, plot_prefix: Path | None) -> str:
    """Return the hardware, the rows that have a target, and the plots if `plot_prefix` is set."""
    rows, parts = build_rows(report), [_format_runs(report)]
    if target_rows := [row for row in rows if row.has_target]:
        parts.append(format_target_table(target_rows))
    if plot_prefix and find_spec("matplotlib"):
        from bench.plots import draw_plots

        plots = draw_plots(rows, plot_prefix)
        parts += [f"![{description}]({path.name})\n" for description, path in plots.items()]
    return "\n".join(parts)


def _format_timings(report: Report) -> str:
    """Return the table of all rows, followed by the benchmarks' own tables."""
    parts = [format_full_table(build_rows(report))]
    for benchmark in report["benchmarks"]:
        if table := benchmark["extra_info"].get("table"):
            parts += [
                f"### {table['title']}\n",
                format_markdown_table(table["header"], table["rows"]),
            ]
    return "\n".join(parts)


def _get_commit() -> str:
    command = ["git", "describe", "--always", "--exclude=*", "--dirty= with changes"]
    try:
        return subprocess.check_output(command, cwd=REPOSITORY, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
