"""Clicks on a tracked mask."""

import numpy as np
import pytest

from gpuseg import Prompt, Tracker
from gpuseg.metrics import jaccard
from gpuseg.stills.correction import correct_mask
from support.images import make_natural_image

BODY, ARM, FALSE_POSITIVE = np.s_[30:90, 40:90], np.s_[50:66, 90:110], np.s_[20:80, 130:150]


def make_scene():
    image = make_natural_image(120, 160) // 4
    image[BODY], image[ARM] = (230, 40, 40), (40, 220, 60)
    return image


def make_mask(*parts):
    mask = np.zeros((120, 160), bool)
    for part in parts:
        mask[part] = True
    return mask


@pytest.mark.parametrize(
    ("before", "click", "after"),
    [
        ((BODY,), (100, 58, True), (BODY, ARM)),
        ((BODY, ARM), (100, 58, False), (BODY,)),
        ((BODY, FALSE_POSITIVE), (140, 25, False), (BODY,)),
        ((BODY, FALSE_POSITIVE), (60, 60, True), (BODY, FALSE_POSITIVE)),
    ],
)
def test_a_click_changes_only_the_clicked_part(backend, before, click, after):
    corrected = correct_mask(backend.device.adopt(make_scene()), make_mask(*before), [click])
    assert corrected[click[1], click[0]] == click[2]
    assert jaccard(corrected, make_mask(*after)) > 0.98
    np.testing.assert_array_equal(corrected[:, :85], make_mask(*before)[:, :85])


def test_clicks_correct_the_tracked_mask_of_their_frame():
    tracker = Tracker(make_scene(), make_mask(BODY), device="cpu")
    result = tracker.step(make_scene(), Prompt(clicks=[(100, 58, True)]))
    assert jaccard(result.labels, make_mask(BODY, ARM)) > 0.97
    assert (
        jaccard(tracker.step(np.roll(make_scene(), 3, 1)).labels, np.roll(result.labels, 3, 1))
        > 0.95
    )
