"""The annotate page, timed from a browser. The browser and the server share the machine."""

from itertools import count

import cv2
import numpy as np
import pytest

from bench.timing import Target
from support.browser import browser, page  # noqa: F401
from support.page_driver import PageDriver, start_annotator

FRAME_COUNT = 90
ROUNDS = 5


@pytest.fixture(scope="module")
def server(frame_source, tmp_path_factory):
    pytest.importorskip("fastapi")
    case, video, _ = frame_source.get_video("1080p", FRAME_COUNT)
    directory = tmp_path_factory.mktemp("annotate")
    options = ["--prompts", directory / "prompts.json", "-o", directory / "run"]
    with start_annotator(video, *options) as (_, url):
        yield case, url


@pytest.fixture
def mask(frame_source):
    return frame_source.get_clip("1080p", FRAME_COUNT).mask.view(np.uint8)


@pytest.fixture
def driver(page, server, mask):  # noqa: F811
    """A driver on frame 0 of the indexed clip, with a box around the object."""
    driver = PageDriver(page, server[1])
    page.get_by_text(f"of 0\N{EN DASH}{FRAME_COUNT - 1}").wait_for()
    driver.drag_box(*cv2.boundingRect(mask))
    return driver


def has_outline(driver):
    script = "async () => (await import('./js/model.js')).model.frame.shapes[0].rings.length"
    return driver.page.evaluate(script) > 0


@pytest.mark.parametrize("gesture", ["box", "click", "stroke", "click on a mask"])
def test_gesture_to_mask(measure, server, driver, mask, gesture):
    """Time from the start of a gesture until its mask is drawn, including Playwright's latency."""
    x, y, width, height = cv2.boundingRect(mask)
    center = cv2.minMaxLoc(cv2.distanceTransform(mask, cv2.DIST_L2, 3))[3]
    if gesture in ("stroke", "click on a mask"):
        driver.press_key("p")
        driver.click_point(*center)
    driver.press_key("p" if gesture == "stroke" else "b")
    start = np.array(
        driver.to_screen_point(x, y) if gesture == "box" else driver.to_screen_point(*center)
    )
    end = np.array(driver.to_screen_point(x + width, y + height))
    mouse, shifts = driver.page.mouse, count(0, 2)

    def perform_gesture():
        shift = next(shifts)  # A different position each round avoids the mask cache.
        mouse.move(*(start + shift).tolist())
        mouse.down()
        if gesture in ("box", "stroke"):
            mouse.move(*(end - shift).tolist())
        mouse.up()
        driver.wait_until_idle()

    description = f"`annotate`: {gesture} to mask on screen"
    measure(
        description,
        server[0],
        perform_gesture,
        lambda _: has_outline(driver),
        rounds=ROUNDS,
        target=Target(None, 0.3),
    )


def test_step_to_next_frame(measure, server, driver):
    indices = count(1)

    def step_frame():
        driver.page.keyboard.press("ArrowRight")
        driver.wait_for_frame(index := next(indices))
        return index

    measure("`annotate`: step a frame", server[0], step_frame, lambda index: index == 1, rounds=20)


def test_playback(measure, server, driver):
    """Playback skips frames to maintain 30 fps, so the displayed frames are counted."""
    driver.run_tracking()
    driver.page.evaluate(
        """async () => {
          const {model, watch} = await import("./js/model.js");
          window.displayed = new Set();
          watch(() => [model.frame], () => displayed.add(model.frame.index));
        }"""
    )

    def play_clip():
        driver.page.keyboard.press("Space")
        driver.wait_for_frame(FRAME_COUNT - 1)

    description = "`annotate`: play the result at 30 fps"
    measure(
        description,
        server[0],
        play_clip,
        lambda _: has_outline(driver),
        items=FRAME_COUNT,
        rounds=1,
    )
    measure.set_note(f"{driver.page.evaluate('displayed.size')} of {FRAME_COUNT} frames shown")
