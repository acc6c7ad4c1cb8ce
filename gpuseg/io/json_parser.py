"""Parsing JSON that users edit, with errors that say how to correct it."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from gpuseg.errors import InputError

BACKSLASH_HINT = "write / or \\\\ in a path, not a single \\"


class JsonObject(dict[str, Any]):
    """A JSON object that records its duplicate keys, which `json` and pydantic drop silently."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.duplicate_keys = find_duplicates(key for key, _ in pairs)


def find_duplicates[Item](items: Iterable[Item]) -> list[Item]:
    return [item for item, count in Counter(items).items() if count > 1]


def parse_json(content: bytes) -> Any:
    """Parse UTF-8, UTF-16 or UTF-32 `content`, with or without a BOM, or raise InputError."""
    if not content.strip():
        raise InputError("it is empty")
    try:
        return json.loads(content, object_pairs_hook=JsonObject, parse_float=_parse_float)
    except UnicodeError as error:
        raise InputError("it is not UTF-8 or UTF-16 text: save it as UTF-8") from error
    except json.JSONDecodeError as error:
        hint = f": {BACKSLASH_HINT}" if "escape" in error.msg else ""
        position = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"not valid JSON at {position} ({error.msg}){hint}") from error
    except (ValueError, RecursionError) as error:
        raise InputError("it has a number too long or lists too deep to read") from error


def _parse_float(text: str) -> int | float:
    """Programs that store coordinates as floats write 10 as 10.0."""
    number = float(text)
    return int(number) if number.is_integer() else number
