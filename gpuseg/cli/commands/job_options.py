"""The options of a tracking job, for the commands that run one."""

from typing import Annotated

import typer

EXPORT_NAMES = "coco, mots, yolo, overlay, alpha or clickable"

Quality = Annotated[
    str, typer.Option(metavar="Q", help="The preset: standard, high (slower) or feature-relevance.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a field of the preset. Repeatable."),
]
Decoder = Annotated[
    str, typer.Option(metavar="NAME", help="auto, or software to disable hardware decoding.")
]
Exports = Annotated[
    list[str] | None, typer.Option(metavar="NAME,...", help=f"Also write {EXPORT_NAMES}.")
]
