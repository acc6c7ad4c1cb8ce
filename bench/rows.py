"""The rows of the speed tables, built from pytest-benchmark's records."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

import numpy as np

from bench.timing import Target


@dataclass(frozen=True)
class Measurement:
    """One implementation's median `seconds` per item. `spread` is None for a single round.

    On a GPU, `seconds` is measured between CUDA events, and `wall_seconds` includes host time.
    """

    name: str
    seconds: float
    spread: float | None
    wall_seconds: float | None
    note: str

    @classmethod
    def from_benchmark(cls, benchmark: dict[str, Any]) -> Self:
        extra = benchmark["extra_info"]
        wall_times = np.divide(benchmark["stats"]["data"], extra["items"])
        times = np.divide(extra["events"], extra["items"]) if "events" in extra else wall_times
        low, median, high = np.percentile(times, [25, 50, 75]).tolist()
        spread = (high - low) / median if len(times) > 1 else None
        wall_seconds = float(np.median(wall_times)) if "events" in extra else None
        return cls(extra["peer"] or "gpuseg", median, spread, wall_seconds, extra.get("note", ""))


@dataclass(frozen=True)
class Row:
    """gpuseg's `measurement` of one workload and case, and its `peers`, fastest first."""

    work: str
    case: str
    measurement: Measurement
    peers: list[Measurement]
    target: Target

    @property
    def speedup(self) -> float | None:
        return self.peers[0].seconds / self.measurement.seconds if self.peers else None

    @property
    def has_target(self) -> bool:
        return self.target != Target()

    @property
    def is_met(self) -> bool | None:
        """None if the target needs a peer, and none was timed."""
        if self.target.seconds is not None and self.measurement.seconds > self.target.seconds:
            return False
        if self.target.speedup is None:
            return True
        return None if self.speedup is None else self.speedup >= self.target.speedup


def build_rows(report: dict[str, Any]) -> list[Row]:
    """Return a row per gpuseg measurement, grouped by `work` in order of execution."""
    groups: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for benchmark in report["benchmarks"]:
        if "work" in (extra := benchmark["extra_info"]):
            groups.setdefault(extra["work"], {}).setdefault(extra["case"], []).append(benchmark)
    rows = []
    for work, cases in groups.items():
        for case, benchmarks in cases.items():
            peer_benchmarks = (each for each in benchmarks if each["extra_info"]["peer"])
            peers = sorted(
                map(Measurement.from_benchmark, peer_benchmarks), key=attrgetter("seconds")
            )
            for benchmark in benchmarks:
                if not (extra := benchmark["extra_info"])["peer"]:
                    measurement = Measurement.from_benchmark(benchmark)
                    rows.append(Row(work, case, measurement, peers, Target(**extra["target"])))
    return rows
