"""The page in Chromium, against the real command."""

import json
import re
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urljoin, urlsplit

import numpy as np
import pytest

from gpuseg.io import read_mask
from gpuseg.metrics import jaccard
from support.page_driver import PageDriver, start_annotator
from tests.io.videos import make_video
from tests.web.clip import create_clip

pytest.importorskip("fastapi")
expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow

OBJECT_NAME = "<img src=x onerror=alert(1)> & Nemo"


@pytest.fixture(autouse=True)
def set_expect_timeout():
    expect.set_options(timeout=30_000)


@pytest.fixture
def clip():
    return create_clip((270, 480), 45)


@pytest.fixture
def annotator_directory(tmp_path):
    return tmp_path / "clip.mp4.gpuseg"


@pytest.fixture
def url(tmp_path, clip):
    with start_annotator(clip.write_video(tmp_path / "clip.mp4")) as (_, url):
        yield url


def read_saved_prompts(annotator_directory):
    return json.loads((annotator_directory / "prompts.json").read_bytes())


def read_prompt_mask(annotator_directory, prompt_index):
    prompt = read_saved_prompts(annotator_directory)["prompts"][prompt_index]
    return read_mask(annotator_directory / prompt["mask"])


def is_tinted(driver, point):
    with_masks = driver.get_color(*point)
    driver.press_key("m")
    without_masks = driver.get_color(*point)
    driver.press_key("m")
    return with_masks != without_masks


@pytest.fixture
def other_server():
    """Yield the URL of a server on another port, and the text of the requests that it receives."""
    received = []

    class RecordingHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(f"{self.requestline}\n{self.headers}")
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/", received
        server.shutdown()


def test_open_page_grants_no_access_to_a_url_without_the_token(page, url):
    PageDriver(page, url)
    for path in ("/", "/js/main.js", "/api/state", "/api/frames/0"):
        assert page.goto(urljoin(url, path)).status == 403


def test_box_track_correct_export_and_click(page, url, clip, annotator_directory, other_server):
    link, received = other_server
    requests = []
    page.context.on("request", lambda request: requests.append(request.url))
    driver = PageDriver(page, url)
    driver.drag_box(*clip.get_box(0))
    expected_prompt = {"frame": 0, "object": 1, "box": [*clip.get_box(0)]}
    assert read_saved_prompts(annotator_directory)["prompts"] == [expected_prompt]
    assert (is_tinted(driver, clip.get_center(0)), is_tinted(driver, (440, 30))) == (True, False)
    page.get_by_label("Name").fill(OBJECT_NAME)
    page.get_by_label("Link").fill(link)
    driver.run_tracking()

    driver.press_key("Space")
    driver.wait_for_frame(clip.frame_count - 1)
    assert is_tinted(driver, clip.get_center(clip.frame_count - 1))

    driver.seek_frame(20)
    x, y = clip.get_center(20)
    driver.click_point(x, y, "right")
    driver.press_key("p")
    driver.drag_path((430, 40), (450, 40))
    assert is_tinted(driver, (440, 40))
    driver.press_key("Control+z")
    assert not is_tinted(driver, (440, 40))
    driver.run_tracking()
    corrected = read_mask(annotator_directory / "run" / "masks" / "00020.png")
    np.testing.assert_equal(corrected, read_prompt_mask(annotator_directory, 1))
    assert corrected[y, x] == 0
    assert jaccard(corrected, clip.masks[20]) > 0.5
    expect(page.locator("#objects")).to_contain_text(OBJECT_NAME)

    driver.press_key("x")
    page.get_by_role("button", name="Export clickable").click()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open clickable").click(timeout=120_000)
    player = opened.value
    player.locator("#player[data-frame]").wait_for()
    assert all(request_url.startswith(url) for request_url in requests)

    # On frame 44 the mask no longer covers its position on frame 0. That click is last, because it
    # starts playback.
    assert not clip.masks[44][tuple(clip.get_center(0)[::-1])]
    for frame, point_frame, is_hit in [(2, 2, True), (44, 44, True), (44, 0, False)]:
        player.evaluate("time => { video.pause(); video.currentTime = time }", (frame + 0.5) / 30)
        player.locator(f"#player[data-frame='{frame}']").wait_for()
        video = player.locator("video").bounding_box()
        scale = min(video["width"] / 480, video["height"] / 270)
        center = np.array([video["x"] + video["width"] / 2, video["y"] + video["height"] / 2])
        position = (center + scale * (np.array(clip.get_center(point_frame)) - (240, 135))).tolist()
        if is_hit:
            with page.context.expect_page() as followed:
                player.mouse.click(*position)
            expect(followed.value).to_have_url(link)
            expect(player.locator("#tag-name")).to_have_text(OBJECT_NAME)
            followed.value.close()
        else:
            player.mouse.click(*position)
            expect(player.locator("#tag")).to_be_hidden()
            assert len(page.context.pages) == 2
    token = urlsplit(url).path.strip("/")
    assert received and token not in "".join(received)


def test_object_list_zoom_timeline_and_second_tab(page, url, clip, annotator_directory):
    driver = PageDriver(page, url)
    driver.drag_box(*clip.get_box(0))
    driver.press_key("n")
    page.get_by_label("Link").fill("javascript:alert(1)")
    page.keyboard.press("Enter")
    expect(page.get_by_text("must start with http")).to_be_visible()

    # A slow click: the name is saved on blur, between mouse down and mouse up.
    page.get_by_label("Name").fill("Dot")
    page.get_by_role("button", name="Object 1").click(delay=400)
    expect(page.get_by_label("Name")).to_have_value("")
    expected_objects = [{"id": 1}, {"id": 2, "name": "Dot"}]
    assert read_saved_prompts(annotator_directory)["objects"] == expected_objects

    driver.press_key("2")
    page.mouse.move(*driver.to_screen_point(400, 60))
    for _ in range(5):
        page.mouse.wheel(0, -120)
    expect(page.locator("#zoom")).to_have_text(re.compile(r"[89]\d\d%"))
    for key in "p" + 12 * "[":
        page.keyboard.press(key)
    driver.click_point(403, 57)
    dot = read_prompt_mask(annotator_directory, 1)
    assert np.argwhere(dot).tolist() == [[57, 403]]
    page.get_by_role("button", name="Remove object").click()

    driver.seek_frame(30)
    driver.press_key("a")
    driver.run_tracking()
    driver.press_key("Home")
    driver.press_key("d")
    driver.wait_for_frame(30)
    expect(page.locator("#objects")).to_contain_text("lost")
    tracked_color, lost_color = page.evaluate(
        """() => {
          const canvas = document.querySelector("#lanes canvas");
          const at = (fraction) => [fraction * canvas.width, canvas.height - 4, 1, 1];
          return [0.3, 0.9].map((x) => [...canvas.getContext("2d").getImageData(...at(x)).data]);
        }"""
    )
    assert (np.argmax(tracked_color[:3]), np.argmax(lost_color[:3])) == (1, 0)

    other = PageDriver(page.context.new_page(), url)
    other.page.get_by_role("button", name="Clear the prompt on frame 30").click()
    expect(page.locator("#marks li")).to_have_count(1)
    driver.press_key("?")
    expect(page.get_by_role("dialog")).to_contain_text("Play or pause")


def test_seeking_rotated_variable_rate_video_and_cancelling(page, tmp_path, annotator_directory):
    frame_count = 1500
    bits = (np.arange(frame_count)[:, None] >> np.arange(12) & 1).astype(np.uint8)
    frames = [np.tile(np.repeat(255 * row, 8)[None, :, None], (64, 1, 3)) for row in bits]

    def set_rotation_and_aspect(stream):
        stream.set_display_rotation(-90)
        stream.codec_context.sample_aspect_ratio = Fraction(1, 2)

    path = make_video(
        tmp_path / "clip.mp4",
        frames,
        milliseconds=[40 * k + 30 * (k % 2) for k in range(frame_count)],
        prepare=set_rotation_and_aspect,
        options={"preset": "veryfast"},
    )
    with start_annotator(path) as (process, url):
        driver = PageDriver(page, url)
        x_scale, y_scale = np.subtract(driver.to_screen_point(10, 10), driver.to_screen_point(0, 0))
        assert x_scale == pytest.approx(2 * y_scale)

        def decode_frame_index():
            return sum((driver.get_color(32, 8 * k + 4)[0] > 127) << k for k in range(12))

        for index in (1499, 251, 250):
            driver.seek_frame(index)
            assert decode_frame_index() == index
        driver.press_key("ArrowLeft")
        driver.wait_for_frame(249)
        assert decode_frame_index() == 249
        expect(page.locator("#time")).to_have_text("0:09.990")
        lanes = page.get_by_role("slider", name="Timeline")
        lanes.click()
        driver.wait_for_frame(index := int(lanes.get_attribute("aria-valuenow")))
        assert 740 < decode_frame_index() == index < 760

        driver.drag_box(10, 10, 30, 30)
        assert read_saved_prompts(annotator_directory)["prompts"] == [
            {"frame": index, "object": 1, "box": [10, 10, 30, 30]}
        ]
        driver.press_key("t")
        expect(page.locator("#task-stage")).to_contain_text(f"of {index + 1}")
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_text("Tracking was cancelled")).to_be_visible()
        process.kill()
        expect(page.get_by_role("alert")).to_contain_text("The server has stopped")
