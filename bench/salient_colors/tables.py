"""The paper's tables and the additional ones, as Markdown."""

from collections.abc import Mapping

import numpy as np

from bench.salient_colors import scores as names
from bench.salient_colors.scores import ClipScores, name_with_reference
from bench.tables import format_markdown_table
from gpuseg.cli.region_table import HEADINGS, format_scores, format_with_deviations

Scores = Mapping[str, ClipScores]

_PAIRS = {
    "Table 1": (names.KM, names.OOKM),
    "Table 2": (names.OOKM, names.SOKM),
    "Table 3": (names.MEAN_SHIFT, names.SOKM),
    "Control": (names.SOKM_CONTROL, names.SOKM),
    "Updating": (names.SOKM, names.UPDATED),
}
_SUMMARY = (
    *(names.KM, names.OOKM, names.OOKM_CONTROL, names.SOKM, names.SOKM_CONTROL, names.MEAN_SHIFT),
    *(names.UPDATED, names.OUTLINE, names.OUTLINE_CONTROL),
)
# The paper's three criteria, in its order, as indices into `RegionScores`.
_PAPER_COLUMNS = (1, 0, 2)


def make_tables(scores: Scores) -> str:
    sections = {
        "Means over clips": _format_summary(scores),
        "OBC by distance": _format_overfitting(scores),
    }
    sections |= {
        f"{title}: {a} against {b}": _format_pair(scores, a, b) for title, (a, b) in _PAIRS.items()
    }
    return "\n".join(f"### {title}\n\n{table}" for title, table in sections.items())


def _format_summary(scores: Scores) -> str:
    def compute_mean(method: str) -> np.ndarray:
        return np.mean([clip.get_table(method).mean(axis=0) for clip in scores.values()], axis=0)

    def format_row(method: str) -> list[str]:
        deviation = np.mean([clip.get_series(method, "obc").std() for clip in scores.values()])
        bases = (compute_mean(base)[0] for base in (names.KM, names.SOKM_CONTROL))
        ratios = (f"{compute_mean(method)[0] / base:.2f}" if base else "-" for base in bases)
        return [method, *format_scores(compute_mean(method)), f"{deviation:.3f}", *ratios]

    headings = ["method", *HEADINGS, "OBC's deviation", "OBC / KM's", "OBC / control's"]
    return format_markdown_table(headings, map(format_row, _SUMMARY))


def _format_overfitting(scores: Scores) -> str:
    """The same frames, each prompted from its nearest and from its farthest reference."""

    def compute_mean(method: str, select: np.ufunc) -> str:
        means = []
        for clip in scores.values():
            distances = np.abs(np.subtract.outer(clip.references, clip.frames))
            series = [
                clip.get_series(name_with_reference(method, n), "obc")
                for n in range(len(distances))
            ]
            means.append(np.choose(select(distances, axis=0), series).mean())
        return f"{np.mean(means):.3f}"

    rows = (
        [method, compute_mean(method, np.argmin), compute_mean(method, np.argmax)]
        for method in (names.OOKM, names.SOKM)
    )
    return format_markdown_table(["method", "nearest reference", "farthest reference"], rows)


def _format_pair(scores: Scores, *methods: str) -> str:
    def format_row(name: str) -> list[str]:
        cells = [format_with_deviations(scores[name].get_table(method)) for method in methods]
        return [
            name,
            *(method_cells[column] for column in _PAPER_COLUMNS for method_cells in cells),
        ]

    headings = [f"{HEADINGS[column]}: {method}" for column in _PAPER_COLUMNS for method in methods]
    return format_markdown_table(["clip", *headings], map(format_row, scores))
