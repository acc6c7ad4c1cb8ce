"""Make the first paper's tables and plots: python -m bench.salient_colors DATA -o OUT."""

import argparse
import sys
from pathlib import Path

from bench.salient_colors.measure import measure_clip
from bench.salient_colors.plots import draw_plots
from bench.salient_colors.scores import ClipScores
from bench.salient_colors.tables import make_tables
from gpuseg.backend import select_backend
from gpuseg.checks import check_integer
from gpuseg.cli import BAD_INPUT
from gpuseg.cli.terminal import print_message
from gpuseg.errors import GpusegError, InputError
from gpuseg.io.files import translate_write_errors


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.salient_colors", description=__doc__)
    parser.add_argument("data", type=Path, help="holds JPEGImages/ and Annotations/")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--every", type=int, default=5, help="score one frame in this many")
    parser.add_argument("--clips", nargs="*", help="measure only these; OUT's others are kept")
    parser.add_argument("--device", default="auto")
    try:
        run_experiments(**vars(parser.parse_args(arguments)))
    except GpusegError as error:
        print_message(f"error: {error}")
        return BAD_INPUT
    return 0


def run_experiments(
    data: Path, output: Path, every: int, clips: list[str] | None, device: str
) -> None:
    check_integer(every, "--every", 1)
    select_backend(device)
    frames, annotations = _find_clips(data / "JPEGImages"), _find_clips(data / "Annotations")
    available = sorted(frames.keys() & annotations.keys())
    if not available:
        raise InputError(f"{data} has no clip under both JPEGImages/ and Annotations/")
    if unknown := sorted({*(clips or [])} - {*available}):
        raise InputError(f"{data} has no clip '{unknown[0]}'")
    score_paths = {name: output / "scores" / f"{name}.json" for name in available}
    for name in available if clips is None else clips:
        print_message(f"Measuring {name}")
        measure_clip(frames[name], annotations[name], every, device).save(score_paths[name])
    scores = {name: ClipScores.load(path) for name, path in score_paths.items() if path.exists()}
    if not scores:
        raise InputError(f"{output} holds no scores yet: name some clips")
    tables = make_tables(scores)
    with translate_write_errors(output):
        (output / "tables.md").write_text(tables, encoding="utf-8")
        draw_plots(scores, output)
    print(tables)


def _find_clips(directory: Path) -> dict[str, Path]:
    # The DAVIS downloads have one more level, for the resolution.
    directory = directory / "480p" if (directory / "480p").is_dir() else directory
    return {path.name: path for path in directory.glob("[!.]*") if path.is_dir()}


if __name__ == "__main__":
    sys.exit(main())
