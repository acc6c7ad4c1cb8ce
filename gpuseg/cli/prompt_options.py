"""Parsing the prompt options of `gpuseg track` into a `Schedule`."""

import re
from collections.abc import Sequence
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io.prompts_file import SIDES, read_prompts
from gpuseg.pipeline.schedule import Schedule
from gpuseg.prompts import Prompt

_NUMBER = r"\s*(-?[0-9]{1,9})\s*"


def parse_schedule(
    mask: Path | None,
    box: str | None,
    clicks: Sequence[str],
    prompts: Path | None,
    model: Path | None,
    frame: int | None,
) -> Schedule:
    has_box_or_clicks = box is not None or len(clicks) > 0
    if has_box_or_clicks + sum(path is not None for path in (mask, prompts, model)) != 1:
        raise InputError("expected exactly one of --mask, --box/--click, --prompts or --model")
    if prompts is not None:
        if frame is not None:
            raise InputError("--frame conflicts with --prompts, whose entries name their frames")
        return Schedule(read_prompts(prompts))
    return Schedule(
        Prompt(
            frame=frame or 0,
            mask=mask,
            model=model,
            box=None if box is None else _parse_box(box),
            clicks=[_parse_click(click) for click in clicks],
        )
    )


def _parse_box(text: str) -> list[int]:
    match = re.fullmatch(",".join([_NUMBER] * 4), text)
    if match is None:
        raise InputError(f"--box is {text!r}, expected X,Y,W,H as integers")
    return [int(number) for number in match.groups()]


def _parse_click(text: str) -> tuple[int, int, bool]:
    match = re.fullmatch(rf"{_NUMBER},{_NUMBER}(?:,\s*({'|'.join(SIDES)}))?", text)
    if match is None:
        raise InputError(f"--click is {text!r}, expected X,Y or X,Y,out as integers")
    return int(match[1]), int(match[2]), SIDES[match[3] or "in"]
