"""Undo and redo. A change is written to disk before it takes effect."""

from collections import deque

from gpuseg.errors import GpusegError, InputError
from gpuseg.web.annotations import Annotations
from gpuseg.web.store import AnnotationStore

MAX_UNDO_STEPS = 500
_CONFLICT_MESSAGE = "the prompts were changed elsewhere: review them and try again"

# Each entry has the annotations to restore, and the index of the frame that was edited.
type _Stack = deque[tuple[Annotations, int | None]]


class ConflictError(GpusegError):
    """A request is based on an outdated revision, or conflicts with a running task."""


class History:
    """`revision` increases with every change, so that an outdated request can be detected."""

    def __init__(self, store: AnnotationStore) -> None:
        self._store = store
        self.annotations, self.revision = store.load(), 0
        self.undo_stack: _Stack = deque(maxlen=MAX_UNDO_STEPS)
        self.redo_stack: _Stack = deque()

    def reload_if_changed(self) -> None:
        """Load another program's changes. Raises InputError while the file is invalid."""
        if self._store.has_changed:
            self._push_revision(self._store.load(), None)

    def check_revision(self, revision: int) -> None:
        try:
            self.reload_if_changed()
        except InputError as error:
            raise InputError(f"nothing is saved until the file is fixed: {error}") from error
        if revision != self.revision:
            raise ConflictError(_CONFLICT_MESSAGE)

    def commit(self, annotations: Annotations, frame: int | None) -> None:
        if annotations != self.annotations:
            self._save_annotations(annotations)
            self._push_revision(annotations, frame)

    def undo(self) -> int | None:
        """Return the index of the changed frame, or None if the edit was not of one frame."""
        return self._restore_revision(self.undo_stack, self.redo_stack)

    def redo(self) -> int | None:
        return self._restore_revision(self.redo_stack, self.undo_stack)

    def _save_annotations(self, annotations: Annotations) -> None:
        if self._store.has_changed:  # The file can change while an edit's mask is computed.
            raise ConflictError(_CONFLICT_MESSAGE)
        self._store.save(annotations)

    def _push_revision(self, annotations: Annotations, frame: int | None) -> None:
        self.undo_stack.append((self.annotations, frame))
        self.redo_stack.clear()
        self.annotations, self.revision = annotations, self.revision + 1

    def _restore_revision(self, source: _Stack, target: _Stack) -> int | None:
        if not source:
            return None
        annotations, frame = source[-1]
        self._save_annotations(annotations)
        source.pop()
        target.append((self.annotations, frame))
        self.annotations, self.revision = annotations, self.revision + 1
        return frame
