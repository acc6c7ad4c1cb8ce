"""The speed tables, in Markdown."""

from collections.abc import Iterable

from bench.rows import Measurement, Row
from bench.timing import Target

_COLUMNS = ["work", "case", "gpuseg", "fastest peer", "its time", "speed-up"]
_RESULT_LABELS = {True: "met", False: "**missed**", None: "no peer timed"}


def format_target_table(rows: list[Row]) -> str:
    lines = [
        [*_format_cells(row), _format_target(row.target), _RESULT_LABELS[row.is_met]]
        for row in rows
    ]
    return format_markdown_table([*_COLUMNS, "target", "result"], lines)


def format_full_table(rows: list[Row]) -> str:
    return format_markdown_table(
        [*_COLUMNS, "notes"], [[*_format_cells(row), _format_notes(row)] for row in rows]
    )


def format_markdown_table(header: list[str], lines: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])


def format_duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_format_number(seconds * scale)} {unit}"


def _format_number(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def _format_cells(row: Row) -> list[str]:
    peer_cells = ["", "", ""]
    if row.speedup is not None:
        peer_cells = [
            row.peers[0].name,
            _format_measurement(row.peers[0]),
            f"{_format_number(row.speedup)}x",
        ]
    return [row.work, row.case, _format_measurement(row.measurement), *peer_cells]


def _format_measurement(measurement: Measurement) -> str:
    spread = "(once)" if measurement.spread is None else f"±{measurement.spread / 2:.0%}"
    return f"{format_duration(measurement.seconds)} {spread}"


def _format_target(target: Target) -> str:
    parts = [] if target.seconds is None else [format_duration(target.seconds)]
    if target.speedup is not None:
        parts.append(f"{_format_number(target.speedup)}x")
    return " and ".join(parts)


def _format_notes(row: Row) -> str:
    notes = [row.measurement.note]
    if wall_seconds := row.measurement.wall_seconds:
        notes.append(f"{format_duration(wall_seconds)} from Python")
    notes += [f"peer's {peer.note}" for peer in row.peers[:1] if peer.note]
    notes += [f"{peer.name} {format_duration(peer.seconds)}" for peer in row.peers[1:]]
    return "; ".join(filter(None, notes))
