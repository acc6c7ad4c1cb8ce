"""Boxes and clicks that are simulated from the ground-truth masks."""

import cv2
import numpy as np

import gpuseg
from bench.stills.data import (
    COMPARISON_COLUMNS,
    Case,
    Group,
    Rows,
    format_comparison,
    grabcut,
    measure_case,
    wrap_with_transfers,
)

_BOX_MARGINS = (0, 10)
_CLICK_COUNTS = (1, 2, 3, 5, 10)


def tabulate_boxes(groups: list[Group], device) -> Rows:
    cases, segment = _read_cases(groups), wrap_with_transfers(device, gpuseg.segment_box)
    segment(cases[0].image, _get_box(cases[0], 0))  # On a GPU, the first call compiles.
    yield ["box", *COMPARISON_COLUMNS]
    for margin in _BOX_MARGINS:
        results = [
            [measure_case(case, method, _get_box(case, margin)) for method in (segment, grabcut)]
            for case in cases
        ]
        yield [f"{margin} pixels looser" if margin else "tight", *format_comparison(results)]


def tabulate_clicks(groups: list[Group], device) -> Rows:
    """Each click is at the misclassified pixel that is farthest from a correct one."""
    cases = _read_cases(groups)
    segment_box, segment_clicks = (
        wrap_with_transfers(device, function)
        for function in (gpuseg.segment_box, gpuseg.segment_clicks)
    )
    yield ["clicks", *map(str, _CLICK_COUNTS)]
    for has_box in (False, True):
        scores = np.empty((len(cases), max(_CLICK_COUNTS)))
        for case, row in zip(cases, scores, strict=True):
            box, clicks = _get_box(case, 0), []
            mask = segment_box(case.image, box) if has_box else np.zeros_like(case.truth)
            for index in range(len(row)):
                clicks.append(_choose_click(case, mask))
                mask = (
                    segment_box(case.image, box, clicks)
                    if has_box
                    else segment_clicks(case.image, clicks)
                )
                row[index] = case.score(mask)
        means = scores.mean(axis=0)[np.subtract(_CLICK_COUNTS, 1)]
        yield ["with a tight box" if has_box else "alone", *means]


def _read_cases(groups: list[Group]) -> list[Case]:
    return [
        case
        for group in groups
        for case in group.read_test_cases(held_out=False)
        if case.truth.any()
    ]


def _get_box(case: Case, margin: int) -> tuple[int, int, int, int]:
    square = np.ones((2 * margin + 1,) * 2, np.uint8)
    return cv2.boundingRect(cv2.dilate(case.truth.view(np.uint8), square))


def _choose_click(case: Case, mask: np.ndarray) -> tuple[int, int, bool]:
    false_negatives, false_positives = (
        cv2.distanceTransform(np.pad(errors, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
        for errors in (case.truth & ~mask, mask & case.known & ~case.truth)
    )
    y, x = np.unravel_index(np.argmax(false_negatives + false_positives), mask.shape)
    return x, y, case.truth[y, x]
