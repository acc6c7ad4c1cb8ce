"""With --gpu: the time of each kernel in a tracker step, and the host's share of the step."""

from collections import Counter, defaultdict
from itertools import pairwise
from statistics import median
from time import perf_counter
from unittest.mock import patch

from bench.events import delay_stream, get_elapsed_seconds, record_event
from bench.scale import SCALE
from bench.test_tracking import start_batch
from gpuseg.backend.cuda.launch import Kernel

VIDEO_COUNTS = 1, SCALE.video_count
PROFILED_STEP_COUNT = min(SCALE.step_count, 20)
# Long enough for Python to queue a whole step's launches and events before the first runs.
DELAY_SECONDS = 0.01


def measure_graph(frame_source, cuda, video_count):
    """The median seconds of a whole step, and of its graph on the GPU."""
    intervals, capture = [], cuda.device.capture_graph

    def capture_with_events(step):
        launch = capture(step)
        return lambda: intervals.append((record_event(), launch(), record_event())[::2])

    with patch.object(cuda.device, "capture_graph", capture_with_events):
        _, batch, _ = start_batch(frame_source, cuda, video_count, "standard", cuda.device.adopt)
    graph_seconds, step_seconds = [], []
    for _ in range(SCALE.step_count):
        start = perf_counter()
        batch.step()
        step_seconds.append(perf_counter() - start)
        graph_seconds.append(get_elapsed_seconds(*intervals.pop()))
    return median(step_seconds), median(graph_seconds)


def measure_kernels(frame_source, cuda, video_count):
    """By kernel name, its launches and its median seconds in a step that is not captured."""
    steps, launch = [], Kernel.__call__

    def launch_with_event(kernel, *extents, **arguments):
        launch(kernel, *extents, **arguments)
        steps[-1].append((kernel.name, record_event()))

    def run_uncaptured(step):
        delay_stream(DELAY_SECONDS)
        steps.append([(None, record_event())])
        with patch.object(Kernel, "__call__", launch_with_event):
            step()

    with patch.object(cuda.device, "capture_graph", lambda step: lambda: run_uncaptured(step)):
        _, batch, _ = start_batch(frame_source, cuda, video_count, "standard", cuda.device.adopt)
    for _ in range(PROFILED_STEP_COUNT):
        batch.step()
    samples = defaultdict(list)
    for events in steps[-PROFILED_STEP_COUNT:]:
        totals = Counter()
        for (_, start), (name, end) in pairwise(events):
            totals[name] += get_elapsed_seconds(start, end)
        for name, seconds in totals.items():
            samples[name].append(seconds)
    launch_counts = Counter(name for name, _ in steps[-1])
    return {name: (launch_counts[name], median(seconds)) for name, seconds in samples.items()}


def test_host_share(measure, frame_source, cuda):
    rows = []
    for video_count in VIDEO_COUNTS:
        step, graph = measure_graph(frame_source, cuda, video_count)
        assert 0 < graph < step
        microseconds = (f"{seconds * 1e6:,.0f}" for seconds in (step, graph))
        rows.append([str(video_count), *microseconds, f"{1 - graph / step:.0%}"])
    header = ["videos", "step, µs", "its graph, µs", "the host's share"]
    measure.add_table("The host's share of a step", header, rows)


def test_kernels(measure, frame_source, cuda):
    single, batched = (measure_kernels(frame_source, cuda, count) for count in VIDEO_COUNTS)
    assert single.keys() == batched.keys()
    rows = [
        [f"`{name}`", str(launch_count), f"{seconds * 1e6:.1f}", f"{batched[name][1] * 1e6:.1f}"]
        for name, (launch_count, seconds) in sorted(single.items(), key=lambda it: -it[1][1])
    ]
    header = ["kernel", "launches", "1 video, µs", f"{SCALE.video_count} videos, µs"]
    measure.add_table("Time per kernel in a step", header, rows)
