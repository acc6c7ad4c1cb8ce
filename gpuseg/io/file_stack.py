"""A stack in a temporary file, which reverses a sequence without holding it in memory."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from gpuseg.io.files import translate_write_errors


class FileStack[Item](Iterator[Item], AbstractContextManager["FileStack[Item]"]):
    """Iteration pops the items. The file is private, and is deleted even after SIGKILL."""

    def __init__(self) -> None:
        self._directory = Path(tempfile.gettempdir())
        with translate_write_errors(self._directory):
            self._file = tempfile.TemporaryFile(prefix="gpuseg-")  # noqa: SIM115
        self._offsets = [0]  # The start of each item, and the end of the last.

    def push(self, item: Item) -> None:
        with translate_write_errors(self._directory):
            self._file.seek(self._offsets[-1])
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self._offsets.append(self._file.tell())

    def __next__(self) -> Item:
        if len(self._offsets) == 1:
            raise StopIteration
        self._offsets.pop()
        self._file.seek(self._offsets[-1])
        return pickle.load(self._file)

    def __exit__(self, *_: object) -> None:
        with translate_write_errors(self._directory):
            self._file.close()
