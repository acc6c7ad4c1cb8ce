"""Score and time learned categories, boxes and clicks, against OpenCV's GrabCut.

python -m bench.stills TABLE DATA. DATA holds CATEGORY/images and CATEGORY/masks, or is in the
DAVIS layout. For boxes and clicks it may also hold images/ and masks/.
"""

import argparse
import sys
from pathlib import Path

import cv2

from bench.stills import categories, prompts
from bench.stills.data import find_groups
from gpuseg.backend import select_backend
from gpuseg.cli import BAD_INPUT
from gpuseg.cli.terminal import print_message, print_result
from gpuseg.errors import GpusegError

TABLES = {
    "accuracy": categories.tabulate_accuracy,
    "grabcut": categories.tabulate_grabcut,
    "weightings": categories.tabulate_weightings,
    "noise": categories.tabulate_noise,
    "boxes": prompts.tabulate_boxes,
    "clicks": prompts.tabulate_clicks,
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.stills", description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("data", type=Path)
    parser.add_argument("--groups", nargs="+", help="only these categories or clips")
    parser.add_argument("--most", type=int, help="score at most this many images of each")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    cv2.setRNGSeed(0)  # GrabCut starts from a random K-means.
    try:
        device = select_backend(options.device).device
        groups = find_groups(options.data, options.groups, options.most)
        for index, row in enumerate(TABLES[options.table](groups, device)):
            cells = [cell if isinstance(cell, str) else f"{cell:.3f}" for cell in row]
            print_result(f"| {' | '.join(cells)} |")
            if index == 0:
                print_result("|---" * len(cells) + "|")
    except GpusegError as error:
        print_message(f"error: {error}")
        return BAD_INPUT
    return 0


if __name__ == "__main__":
    sys.exit(main())
