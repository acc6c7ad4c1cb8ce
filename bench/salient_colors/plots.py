"""The paper's plots, with a panel for each clip."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.salient_colors import scores as names
from bench.salient_colors.scores import ClipScores, name_with_reference

_CRITERIA = {"obc": "OBC", "borsotti": "Borsotti"}
_COLORS = {
    names.KM: "tab:gray",
    names.OOKM: "tab:orange",
    names.SOKM: "tab:blue",
    names.SOKM_CONTROL: "tab:green",
    names.MEAN_SHIFT: "tab:red",
}
_REFERENCE_STYLES = {"first": "-", "middle": "--", "last": ":"}
_COLUMN_COUNT = 4
_PANEL_INCHES = 3.6, 2.7
_LEGEND_INCHES = 0.6


def draw_plots(scores: Mapping[str, ClipScores], directory: Path) -> None:
    for criterion, label in _CRITERIA.items():
        for name, draw, x_label in (
            ("over-time", _plot_over_time, "frame"),
            ("by-reference", _plot_by_reference, "frame; a triangle marks a reference"),
            ("by-seeds", _plot_by_seeds, "#N, clusters on the object"),
        ):
            figure = _draw_panels(scores, partial(draw, criterion=criterion), x_label, label)
            figure.savefig(directory / f"{criterion}-{name}.png")
    _draw_panels(scores, _plot_scatter, "OBC", "Borsotti").savefig(
        directory / "borsotti-against-obc.png"
    )


def _draw_panels(
    scores: Mapping[str, ClipScores],
    draw: Callable[[Axes, ClipScores], None],
    x_label: str,
    y_label: str,
) -> Figure:
    rows, columns = math.ceil(len(scores) / _COLUMN_COUNT), _COLUMN_COUNT
    size = columns * _PANEL_INCHES[0], rows * _PANEL_INCHES[1] + _LEGEND_INCHES
    figure = Figure(size, layout="constrained")
    for index, (name, clip) in enumerate(scores.items(), 1):
        axes = figure.add_subplot(rows, columns, index, title=name)
        draw(axes, clip)
        axes.set_ylim(bottom=0)
    figure.supxlabel(x_label)
    figure.supylabel(y_label)
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels))
    return figure


def _plot_over_time(axes: Axes, clip: ClipScores, criterion: str) -> None:
    """Figures 12 and 13."""
    for method, color in _COLORS.items():
        axes.plot(clip.frames, clip.get_series(method, criterion), color=color, label=method)


def _plot_by_reference(axes: Axes, clip: ClipScores, criterion: str) -> None:
    """Figures 5 and 6, the overfitting experiment."""
    axes.plot(clip.frames, clip.get_series(names.KM, criterion), _COLORS[names.KM], label=names.KM)
    for method in (names.OOKM, names.SOKM):
        for reference_index, (position, style) in enumerate(_REFERENCE_STYLES.items()):
            series = clip.get_series(name_with_reference(method, reference_index), criterion)
            label = f"{method} from {position}"
            axes.plot(clip.frames, series, style, color=_COLORS[method], label=label)
    axes.plot(clip.references, [0] * len(clip.references), "k^", clip_on=False)


def _plot_by_seeds(axes: Axes, clip: ClipScores, criterion: str) -> None:
    """Figures 7 and 8."""

    def get_point(method: str) -> tuple[float, float]:
        return clip.get_series(method, "clusters").mean(), clip.get_series(method, criterion).mean()

    curve = [get_point(names.name_with_seeds(count)) for count in names.SEED_COUNTS]
    label = f"KM, {names.SEED_COUNTS[0]} to {names.SEED_COUNTS[-1]} seeds"
    axes.plot(*zip(*curve, strict=True), ".-", color=_COLORS[names.KM], label=label)
    for method in (names.OOKM, names.SOKM, names.MEAN_SHIFT):
        axes.plot(*get_point(method), "o", color=_COLORS[method], label=method)


def _plot_scatter(axes: Axes, clip: ClipScores) -> None:
    """Figures 14 to 17: a dot is a frame."""
    for method, color in _COLORS.items():
        series = (clip.get_series(method, criterion) for criterion in _CRITERIA)
        axes.plot(*series, ".", color=color, label=method)
    axes.set_xlim(left=0)
