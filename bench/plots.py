"""The speed plots. They contain timings only, and no image data."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from bench.frame_source import SIZES
from bench.rows import Row
from bench.tables import format_duration

_GPUSEG_COLOR, _PEER_COLOR = "tab:blue", "tab:orange"
_COLUMN_COUNT = 4
_PLOTTED_KINDS = ("real", "real, enlarged", "rendered", "a noisy disc")


def draw_plots(rows: list[Row], prefix: Path) -> dict[str, Path]:
    """Save each non-empty plot as `<prefix>-<name>.png`, and return the paths by description."""
    plots = {}
    for name, description, draw in (
        ("targets", "Speed-ups over the fastest peer, and their targets", _plot_targets),
        ("sizes", "Time by frame size", _plot_by_size),
    ):
        if figure := draw(rows):
            plots[description] = prefix.with_name(f"{prefix.name}-{name}.png")
            figure.savefig(plots[description], dpi=90)
    return plots


def _plot_targets(rows: list[Row]) -> Figure | None:
    rows = [row for row in rows if row.target.speedup and row.speedup]
    if not rows:
        return None
    figure = Figure((10, 1 + 0.35 * len(rows)), layout="constrained")
    axes, positions = figure.subplots(), range(len(rows))
    axes.barh(positions, [row.speedup for row in rows], 0.6, color=_GPUSEG_COLOR, label="gpuseg")
    axes.secondary_yaxis("right").set_yticks(positions, [f"{row.speedup:.3g}x" for row in rows])
    targets = [row.target.speedup for row in rows]
    axes.plot(targets, positions, "|", color="black", markersize=20, mew=2, label="target")
    axes.set_yticks(positions, [f"{row.work.replace('`', '')}: {row.case}" for row in rows])
    axes.set(xscale="log", xlabel="speed-up over the fastest peer", xmargin=0.12)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=2, markerscale=0.6)
    return figure


def _plot_by_size(rows: list[Row]) -> Figure | None:
    series: dict[str, dict[int, Row]] = {}
    for row in rows:
        size, _, kind = row.case.partition(", ")
        if size in SIZES and kind in _PLOTTED_KINDS and row.peers:
            series.setdefault(row.work, {})[list(SIZES).index(size)] = row
    series = {work: points for work, points in series.items() if len(points) > 1}
    if not series:
        return None
    row_count = -(-len(series) // _COLUMN_COUNT)
    figure = Figure((3.2 * _COLUMN_COUNT, 0.4 + 2.3 * row_count), layout="constrained")
    for index, (work, points) in enumerate(series.items(), 1):
        axes, positions = figure.add_subplot(row_count, _COLUMN_COUNT, index), sorted(points)
        gpuseg_seconds = [points[x].measurement.seconds for x in positions]
        peer_seconds = [points[x].peers[0].seconds for x in positions]
        axes.plot(positions, gpuseg_seconds, "o-", color=_GPUSEG_COLOR)
        axes.plot(positions, peer_seconds, "o-", color=_PEER_COLOR)
        axes.set_title(work.replace("`", "").removesuffix(", a frame"), fontsize=10)
        axes.set_yscale("log")
        axes.set_xticks(range(len(SIZES)), SIZES)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda seconds, _: format_duration(seconds)))
        axes.tick_params(which="minor", labelleft=False)
    figure.legend(axes.lines, ["gpuseg", "fastest peer"], loc="outside upper center", ncols=2)
    return figure
