"""Score the tracker on clips in the DAVIS layout, and print a Markdown table.

There is a row for each data set, method, ablation and variant. J and F skip the first and last
frames, other prompted frames, and for the variants that hide the object, frames without it.
Time is the mean over frames with a mask, since the OpenCV loop does nothing once it has none.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.stats import spearmanr

import gpuseg
from bench.accuracy.ablations import ABLATIONS
from bench.accuracy.clips import VARIANTS, Clip, list_clip_names, load_clip
from bench.peers import FlowAndGrabCut
from gpuseg.metrics import boundary_f, jaccard

METHODS = ("standard", "high", "three-prompts", "opencv")
OCCLUDING_VARIANTS = ("cut", "exit", "occlusion")
COLUMNS = ("J", "F", "ms a frame", "rank correlation", "lost in view", "shown when gone")


def list_prompted_frames(clip: Clip, method: str) -> list[int]:
    if method != "three-prompts":
        return [0]
    in_view = [index for index, (_, mask) in enumerate(clip) if mask.any()]
    return [0, in_view[len(in_view) // 2], in_view[-1]]


def generate_masks(
    clip: Clip, method: str, ablation: str, device: str
) -> Iterator[tuple[np.ndarray, float]]:
    """Each frame's mask and confidence."""
    frames = [np.ascontiguousarray(frame) for frame, _ in clip]
    if method == "opencv":
        peer = FlowAndGrabCut(frames[0], clip[0][1])
        yield clip[0][1], np.nan
        yield from ((peer.step(frame) > 0, np.nan) for frame in frames[1:])
        return
    prompts = [
        gpuseg.Prompt(frame=at, mask=clip[at][1]) for at in list_prompted_frames(clip, method)
    ]
    config = gpuseg.TrackerConfig.from_preset(
        "high" if method == "high" else "standard", **ABLATIONS[ablation]
    )
    for result in gpuseg.track(frames, prompts, device, config=config):
        yield result.labels.view(bool), result.objects[0].confidence


def measure_clip(clip: Clip, method: str, ablation: str, device: str, with_f: bool) -> np.ndarray:
    """A row for each scored frame: J, F, ms, confidence, whether in view, whether shown."""
    results, times = [], [perf_counter()]
    for result in generate_masks(clip, method, ablation, device):
        results.append(result)
        times.append(perf_counter())
    skipped = {*list_prompted_frames(clip, method), len(clip) - 1}
    rows = []
    for index, ((mask, confidence), (_, truth)) in enumerate(zip(results, clip, strict=True)):
        if index not in skipped:
            f = boundary_f(mask, truth) if with_f else np.nan
            ms = 1000 * (times[index + 1] - times[index]) if method != "three-prompts" else np.nan
            rows.append((jaccard(mask, truth), f, ms, confidence, truth.any(), mask.any()))
    return np.array(rows)


def summarize_clips(clips: list[np.ndarray], variant: str) -> tuple[list[str], list[float]]:
    """The table's cells, and each clip's J."""
    means = np.array(
        [(r[r[:, 4] > 0] if variant in OCCLUDING_VARIANTS else r).mean(axis=0) for r in clips]
    )
    j, _, ms, confidence, in_view, shown = np.concatenate(clips).T
    in_view, shown = in_view > 0, shown > 0
    values = [
        *means.mean(axis=0)[:2],
        ms[shown].mean(),
        spearmanr(confidence[shown], j[shown]).statistic,
        np.mean(~shown[in_view]),
        np.mean(shown[~in_view]) if variant in OCCLUDING_VARIANTS else np.nan,
    ]
    digits = 3, 3, 1, 2, 2, 2
    cells = ["" if np.isnan(v) else f"{v:.{n}f}" for v, n in zip(values, digits, strict=True)]
    return cells, means[:, 0].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="holds JPEGImages and Annotations")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["standard"])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["forward"])
    parser.add_argument("--ablations", nargs="+", choices=ABLATIONS, default=["full"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-f", action="store_true", help="skip F, which is slow to work out")
    parser.add_argument("--each-clip", action="store_true", help="add each clip's J")
    options = parser.parse_args()

    header = ["data", "method", "ablation", "variant", *COLUMNS] + ["clips"] * options.each_clip
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for data in options.data:
        names = list_clip_names(data)
        rows = {key: [] for key in product(options.methods, options.ablations, options.variants)}
        other = load_clip(data, names[-1])
        for name in names:
            clip = load_clip(data, name)
            for (method, ablation, variant), clips in rows.items():
                changed = VARIANTS[variant](clip, other)
                clips.append(
                    measure_clip(changed, method, ablation, options.device, not options.no_f)
                )
            other = clip
        for key, clips in rows.items():
            cells, each = summarize_clips(clips, key[2])
            listed = ", ".join(f"{name} {j:.2f}" for name, j in zip(names, each, strict=True))
            cells += [listed] * options.each_clip
            print("| " + " | ".join([data.name, *key, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
