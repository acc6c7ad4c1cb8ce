import numpy as np
import pytest

from gpuseg import InputError, Prompt, Tracker
from gpuseg.demo.scene import render_clip
from gpuseg.pipeline.preview import preview

(FIRST, MASK), (SECOND, _) = render_clip((90, 160), length=2)
ROW, COLUMN = np.argwhere(MASK).mean(axis=0).astype(int).tolist()


@pytest.mark.parametrize(
    "prompt",
    [
        Prompt(id=2, box=(COLUMN - 28, ROW - 20, 56, 40)),
        Prompt(id=2, clicks=[(COLUMN, ROW, True)]),
        Prompt(id=2, mask=MASK),
    ],
    ids=["box", "clicks", "mask"],
)
def test_preview_equals_tracker_prompt_result(prompt):
    labels = preview(FIRST, prompt)
    assert labels[ROW, COLUMN] == 2
    np.testing.assert_equal(labels, Tracker(FIRST, prompt, "cpu").prompt_result.labels)


def test_clicks_correct_tracked_mask():
    prompt = Prompt(clicks=[(COLUMN, ROW, False)])
    tracked = Tracker(FIRST, MASK, "cpu").step(SECOND).labels
    corrected = Tracker(FIRST, MASK, "cpu").step(SECOND, prompt).labels
    assert 0 < corrected.sum() < tracked.sum()
    np.testing.assert_equal(preview(SECOND, prompt, tracked), corrected)


def test_tracked_mask_must_match_frame_size():
    with pytest.raises(InputError, match="tracked is 90x160"):
        preview(FIRST, Prompt(clicks=[(1, 1, False)]), MASK.T)
