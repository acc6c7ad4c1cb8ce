"""Detection of workers whose jobs make no progress."""

from time import monotonic

# A longer gap between two polls means that this process was suspended, not that a worker stalled.
_MAX_POLL_GAP = 1.0


class Watchdog:
    """Counts one worker's seconds without progress, and expires once they reach `timeout`."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.has_expired = False
        self.reset()

    def reset(self) -> None:
        self._stalled_seconds, self._poll_time = 0.0, monotonic()

    def poll_expiry(self) -> bool:
        """Return True once, at the call that finds the timeout exceeded."""
        previous, self._poll_time = self._poll_time, monotonic()
        self._stalled_seconds += min(self._poll_time - previous, _MAX_POLL_GAP)
        if self.has_expired or self._stalled_seconds < self.timeout:
            return False
        self.has_expired = True
        return True
