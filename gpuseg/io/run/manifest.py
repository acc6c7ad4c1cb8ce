"""The content of run.json. Every later release must read what this one writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

FORMAT = "gpuseg-run"
FORMAT_VERSION = 1
# The subdirectories that can hold one image per frame.
MASKS, LABELS, REGIONS = FRAME_DIRECTORIES = ("masks", "labels", "regions")


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """A run's status and files. `metadata` has every other key of run.json, known or not.

    `checksums` maps an extra name to its files' checksums, separated by spaces, or "" if unknown.
    """

    format_version: Any = FORMAT_VERSION
    is_complete: bool = False
    frame_count: int = 0
    pending_exports: tuple[str, ...] = ()
    frame_directories: tuple[str, ...] = (MASKS,)
    extra_files: tuple[str, ...] = ()
    checksums: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def deserialize(cls, document: Any) -> Self | None:
        """Return None unless `document` is a gpuseg run's. A malformed list counts as empty."""
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            return None
        metadata = {key: value for key, value in document.items() if key != "format"}

        def pop_names(key: str) -> tuple[str, ...]:
            names = metadata.pop(key, None)
            return tuple(x for x in names if isinstance(x, str)) if isinstance(names, list) else ()

        checksums = metadata.pop("checksums", None)
        entries = checksums.items() if isinstance(checksums, dict) else ()
        return cls(
            format_version=metadata.pop("format_version", None),
            is_complete=metadata.pop("status", None) == "complete",
            frame_count=metadata.pop("frame_count", 0),
            pending_exports=pop_names("pending_exports"),
            frame_directories=pop_names("frame_folders") or (MASKS,),
            extra_files=pop_names("extra_files"),
            checksums={name: text for name, text in entries if isinstance(text, str)},
            metadata=metadata,
        )

    def serialize(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "format_version": self.format_version,
            "status": "complete" if self.is_complete else "partial",
            "frame_count": self.frame_count,
            **self.metadata,
            **({"pending_exports": [*self.pending_exports]} if self.pending_exports else {}),
            "frame_folders": [*self.frame_directories],
            "extra_files": [*self.extra_files],
            **({"checksums": dict(sorted(self.checksums.items()))} if self.checksums else {}),
        }

    @property
    def has_all_frames(self) -> bool:
        """Whether the run is complete, or lacks only its `pending_exports`."""
        return self.is_complete or bool(self.pending_exports)

    @property
    def has_masks(self) -> bool:
        """Whether its images hold object ids. Those of a `regions` run hold cluster ids."""
        return LABELS not in self.frame_directories

    @property
    def is_stills(self) -> bool:
        return self.metadata.get("stills") is True

    @property
    def prompts(self) -> Any:
        """The entries of a prompts file, not validated, or None."""
        return self.metadata.get("prompts")

    @property
    def objects(self) -> Any:
        """The serialized `ObjectLabel`s, not validated."""
        return self.metadata.get("objects", [])

    def get_input_field(self, key: str) -> str | None:
        """Return the input's `path`, `fingerprint`, `checksum` or `time_base`, if recorded."""
        source = self.metadata.get("input")
        value = source.get(key) if isinstance(source, dict) else None
        return value if isinstance(value, str) else None
