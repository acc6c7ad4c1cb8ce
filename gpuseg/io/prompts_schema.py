"""The pydantic models of a prompts file. Import them only where needed: pydantic takes 0.1 s."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictInt, ValidationError

from gpuseg.errors import InputError
from gpuseg.io.json_parser import BACKSLASH_HINT, JsonObject
from gpuseg.prompts import MAX_ID, Prompt


class JsonModel(BaseModel):
    """The schema of a JSON object. A field's description completes the error "KEY must be ..."."""

    model_config = ConfigDict(strict=True, extra="forbid")

    @classmethod
    def parse(cls, entry: Any) -> Self:
        """Validate `entry`, a value from `parse_json`, or raise a one-line InputError."""
        if not isinstance(entry, dict):
            first_key = next(iter(cls.model_fields))
            raise InputError(f'it must look like {{"{first_key}": ...}}, not {_format(entry)}')
        if isinstance(entry, JsonObject) and entry.duplicate_keys:
            raise InputError(f"{_format(entry.duplicate_keys[0])} is given twice")
        try:
            return cls.model_validate(entry)
        except ValidationError as error:
            raise InputError(cls._describe_error(entry, error)) from error

    @classmethod
    def _describe_error(cls, entry: dict[str, Any], error: ValidationError) -> str:
        # A misspelled key also makes a required key missing, so it is reported first.
        if unknown_keys := [key for key in entry if key not in cls.model_fields]:
            return f"unknown key {_format(unknown_keys[0])}: use {', '.join(cls.model_fields)}"
        details = error.errors()[0]
        key, indices = str(details["loc"][0]), details["loc"][1:]
        expected = cls.model_fields[key].description
        if key not in entry:
            return f'"{key}" is missing: expected {expected}'
        message = f'"{key}" must be {expected}, not {_format(entry[key])}'
        if details["type"] == "value_error":
            return f"{message}: {details['ctx']['error']}"
        if indices:
            return f"{message}: item {int(indices[0]) + 1} is {_format(entry[key][indices[0]])}"
        return message


def _format(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 40 else f"{text[:40]}..."


def _normalize_path(text: str | None) -> str | None:
    if text and min(text) < " ":  # JSON reads "masks\frame.png" with a form feed in it.
        raise ValueError(f"it has a control character: {BACKSLASH_HINT}")
    return text.replace("\\", "/") if text else None


# None for null and for an empty string.
JsonPath = Annotated[str | None, AfterValidator(_normalize_path), Field(description="a path")]
# Not strict, as strict mode does not convert a list to a tuple.
_Click = Annotated[tuple[StrictInt, StrictInt, Literal["in", "out"]], Field(strict=False)]
_ID_RANGE = f"an integer from 1 to {MAX_ID}"


class PromptEntry(JsonModel):
    """An entry of "prompts". `Prompt` checks the rules that also hold for prompts from Python."""

    frame: int = Field(ge=0, description="an integer of at least 0")
    object: int | None = Field(None, ge=1, le=MAX_ID, description=_ID_RANGE)
    mask: JsonPath = None
    box: list[int] | None = Field(
        None, min_length=4, max_length=4, description="[x, y, width, height] in whole pixels"
    )
    clicks: Annotated[list[_Click], Field(fail_fast=True)] | None = Field(
        None, description='a list of [x, y, "in"] or [x, y, "out"] in whole pixels'
    )
    model: JsonPath = None
    absent: bool | None = Field(None, description="true or false")

    def to_prompt(self, directory: Path) -> Prompt:
        """Return the prompt, with its relative mask or model path joined to `directory`."""
        return Prompt(
            frame=self.frame,
            id=self.object,
            mask=self.mask and directory / self.mask,
            box=self.box,
            clicks=[(x, y, side == "in") for x, y, side in self.clicks or []],
            model=self.model and directory / self.model,
            absent=bool(self.absent),
        )


class ObjectEntry(JsonModel):
    id: int = Field(ge=1, le=MAX_ID, description=_ID_RANGE)
    name: str | None = Field(None, description="a string")
    link: str | None = Field(None, description="a string")


class PromptsDocument(JsonModel):
    """The top level. The format is checked before it, and each entry after it."""

    format_version: Any = Field(description="1")
    prompts: list[Any] | None = Field(description="a list")
    format: Any = None
    objects: list[Any] | None = Field(None, description="a list")
