"""The state of the emulated GPU."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from support.emulator import EmulatorError
from support.emulator.library import Safeguard


@dataclass
class CallCounts:
    """Counts of the host's calls to the GPU. `launches` excludes kernels inside a graph."""

    launches: int = 0
    graph_launches: int = 0
    uploads: int = 0
    downloads: int = 0
    allocations: int = 0
    synchronizations: int = 0
    xp_calls: int = 0
    # Uploads on a side stream, issued between a graph launch and the next synchronization.
    overlapped_uploads: int = 0
    # Bytes transferred through pinned memory.
    uploaded_bytes: int = field(default=0, compare=False)
    downloaded_bytes: int = field(default=0, compare=False)

    def reset(self) -> None:
        self.__init__()


class ThreadState(threading.local):
    """The thread-local state of CUDA and CuPy."""

    def __init__(self) -> None:
        self.device_index = 0
        self.has_context = False
        # None stands for the default stream. Only `with` blocks use the stack.
        self.stream = None
        self.stream_stack = [None]
        self.captured: list[Callable[[], None]] | None = None
        # Host-side effects of asynchronous copies, deferred as long as CUDA allows.
        self.pending: list[Callable[[], None]] = []


@dataclass
class Gpu:
    counts: CallCounts = field(default_factory=CallCounts)
    device_count: int = 1
    thread: ThreadState = field(default_factory=ThreadState)
    # The indices of the GPUs on which this process has created a context.
    contexts: set[int] = field(default_factory=set)
    # The maximum size of one allocation.
    memory_bytes: int = 2**32
    # Selects the order of blocks and threads. Each launch increments it.
    seed: int = 0
    # A kernel's name and the safeguard to remove from it.
    mutation: tuple[str, Safeguard] | None = None
    reached_safeguards: dict[str, set[Safeguard]] = field(default_factory=lambda: defaultdict(set))
    is_busy: bool = False

    def reset(self, seed: int, mutation: tuple[str, Safeguard] | None) -> None:
        self.__init__(seed=seed, mutation=mutation)

    def forbid_in_capture(self, action: str) -> None:
        if self.thread.captured is not None:
            raise EmulatorError(f"{action} during graph capture")

    def create_context(self) -> None:
        """Create a context on the thread's current GPU, as CUDA does implicitly on first use."""
        self.contexts.add(self.thread.device_index)
        self.thread.has_context = True

    def record_call(self, counter_name: str) -> None:
        self.create_context()
        self.forbid_in_capture(f"{counter_name} are not allowed")
        setattr(self.counts, counter_name, getattr(self.counts, counter_name) + 1)

    def synchronize(self) -> None:
        self.record_call("synchronizations")
        self.is_busy = False
        while self.thread.pending:
            self.thread.pending.pop(0)()


gpu = Gpu()
