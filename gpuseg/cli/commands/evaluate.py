"""`gpuseg evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpuseg.cli.commands.app import app
from gpuseg.cli.progress import show_progress
from gpuseg.cli.terminal import format_count, print_message, print_result

if TYPE_CHECKING:
    from gpuseg.pipeline.evaluation import ClipPair

# The JSON document, and the lines of the table.
type Report = tuple[dict[str, Any], list[str]]


@app.command()
def evaluate(
    predicted: Annotated[
        Path,
        typer.Argument(metavar="PREDICTED", help="A run, a directory of masks, or one of either."),
    ],
    truth: Annotated[
        Path,
        typer.Argument(metavar="TRUTH", help="The true masks, a DAVIS root or its ImageSets list."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    frames: Annotated[
        Path | None,
        typer.Option(metavar="INPUT", help="Score PREDICTED as regions of these frames."),
    ] = None,
) -> None:
    """Score masks by DAVIS J and F, or regions by Borsotti, OBC and their number."""
    from gpuseg.pipeline.evaluation import match_clips

    pairs, unscored = match_clips(predicted, truth, frames)
    is_regions = any(pair.is_regions() for pair in pairs.values())
    document, table = _report_regions(pairs) if is_regions else _report_masks(pairs)
    if as_json:
        print(json.dumps(document | {"unscored": unscored}, indent=2))
    else:
        for line in table:
            print_result(line)
    if unscored:
        print_message(
            f"Skipped {format_count(len(unscored), 'clip')} of {truth} without a prediction"
        )


def _report_masks(pairs: "dict[str, ClipPair]") -> Report:
    from gpuseg.pipeline.scoring import average_scores

    clips, rows = {}, []
    for name, pair in pairs.items():
        scorer = pair.score_masks(show_progress)
        scores = scorer.compute_scores()
        clips[name] = {
            **average_scores(scores.values()).serialize(),
            "frames": scorer.frame_count,
            "objects": {object_id: score.serialize() for object_id, score in scores.items()},
            "unscored_objects": scorer.unscored_ids,
        }
        for unscored_id in scorer.unscored_ids:
            print_message(f"Skipped object {unscored_id} of {name}: the first true mask lacks it")
        rows += [(name, str(key), str(scorer.frame_count), score) for key, score in scores.items()]
    mean, width = average_scores([row[-1] for row in rows]), max(map(len, ["clip", *pairs]))
    headings = "  ".join(f"{key:>5}" for key in mean.serialize())
    table = [f"{'clip':{width}}  object  frames  {headings}"]
    for name, object_id, frame_count, score in [*rows, ("mean", "", "", mean)]:
        values = "  ".join(f"{value:z{len(key)}.3f}" for key, value in score.serialize().items())
        table.append(f"{name:{width}}  {object_id:>6}  {frame_count:>6}  {values}")
    return {**mean.serialize(), "clips": clips}, table


def _report_regions(pairs: "dict[str, ClipPair]") -> Report:
    import numpy as np

    from gpuseg.cli.region_table import (
        HEADINGS,
        format_scores,
        format_with_deviations,
        serialize_scores,
    )

    scores = {name: pair.score_regions(show_progress) for name, pair in pairs.items()}
    mean = np.mean([frames.mean(axis=0) for frames in scores.values()], axis=0)
    clips, rows = {}, [["clip", "frames", *HEADINGS]]
    for name, frames in scores.items():
        clips[name] = serialize_scores(frames.mean(axis=0)) | {
            "frames": len(frames),
            "deviation": serialize_scores(frames.std(axis=0)),
        }
        rows.append([name, str(len(frames)), *format_with_deviations(frames)])
    rows.append(["mean", "", *format_scores(mean)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return serialize_scores(mean) | {"clips": clips}, table
