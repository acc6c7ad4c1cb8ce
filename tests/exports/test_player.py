"""The clickable page in Chromium. The object is a red ring, which screenshots can locate."""

import io
import json
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from PIL import Image

from gpuseg.exports import export
from tests.exports.audio_clips import make_clip_with_audio
from tests.exports.runs import draw_moving_shapes, make_run
from tests.io.videos import make_video

pytestmark = pytest.mark.slow

SHAPE = (120, 240)
# Timestamps in milliseconds, with uneven spacing and a nonzero start.
TIMES = (2000 + np.cumsum(20 * [40, 100, 33])).tolist()
NAME = """</script><img src=x onerror="throw 1"> --> &amp; '$title\u2028鱼"""
HIGHLIGHTED = "path.highlighted"


class QuietHandler(SimpleHTTPRequestHandler):
    """Serves files without logging, and without support for range requests."""

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    (directory / "shop.html").write_text("<title>Shop</title>")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(QuietHandler, directory=directory)
    ) as server:
        Thread(target=server.serve_forever).start()
        yield directory, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def export_page(site, name, prepare=None, quarter_turns=0):
    directory, base_url = site
    colors = np.full((8, 3), 90, np.uint8)
    colors[1], colors[7] = (230, 20, 20), (20, 20, 230)
    frames = [
        np.rot90(colors[draw_moving_shapes(n, SHAPE)], -quarter_turns).copy() for n in range(60)
    ]
    source = make_video(directory / f"{name}.mp4", frames, TIMES, prepare)
    objects = [{"id": 1, "name": NAME, "link": f"{base_url}/shop.html?a=1&b='2'"}]
    return export(make_run(directory / name, source, objects=objects), "clickable")[0]


@pytest.fixture(scope="module")
def page_path(site):
    return export_page(site, "plain")


def open_page(page, url):
    page.goto(url)
    wait_for_frame(page, 0)


def wait_for_frame(page, index):
    page.wait_for_selector(f'#player[data-frame="{index}"]')


def seek_to_frame(page, index):
    seconds = ((TIMES[index] + TIMES[index + 1]) / 2 - TIMES[0]) / 1000
    page.evaluate("time => { video.currentTime = time }", seconds)
    wait_for_frame(page, index)


def find_red_box(page):
    """Return the ring's x, y, width and height on the screen."""
    rgb = np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)
    rows, columns = np.nonzero((rgb[..., 0] > 160) & (rgb[..., 1:].max(axis=2) < 60))
    return columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1


def get_probe_points(page):
    """Return a point on the ring, one in its hole, and one outside it."""
    x, y, width, height = map(float, find_red_box(page))
    return [(x + fraction * width, y + height / 2) for fraction in (0.15, 0.5, 1.1)]


def assert_outline_matches_video(page):
    drawn = page.evaluate("document.querySelector('path[data-id]').getBoundingClientRect()")
    drawn = [drawn[key] for key in ("x", "y", "width", "height")]
    # The tolerance is below the ring's motion per frame, which is 1/30 of its width.
    assert drawn == pytest.approx(find_red_box(page), abs=1 + drawn[2] / 60)


def get_highlighted_ids(page, point):
    page.mouse.move(*point)
    return [shape.get_attribute("data-id") for shape in page.locator(HIGHLIGHTED).all()]


@pytest.mark.parametrize("is_hosted", [False, True], ids=["from disk", "with no range requests"])
def test_hover_and_click_hit_only_the_object(page, site, page_path, is_hosted):
    open_page(page, f"{site[1]}/plain/clickable/" if is_hosted else page_path.as_uri())
    if is_hosted:
        page.wait_for_function("video.src.startsWith('blob:') && video.readyState > 1")
        assert page.evaluate("video.textTracks[0].cues.length") == 60
    initial, *_ = get_probe_points(page)
    seek_to_frame(page, 44)
    assert_outline_matches_video(page)
    on_ring, in_hole, outside = get_probe_points(page)
    assert [get_highlighted_ids(page, point) for point in (initial, in_hole, outside, on_ring)] == [
        [],
        [],
        [],
        ["1"],
    ]
    assert page.locator("#tag-name").text_content() == NAME and not page.locator("img").count()

    with page.context.expect_page() as opened:
        page.mouse.click(*on_ring)
    opened.value.wait_for_url(f"{site[1]}/shop.html?a=1&b=%272%27")
    assert opened.value.evaluate("window.opener") is None
    opened.value.close()

    page.mouse.click(*outside)
    page.wait_for_function("!video.paused || video.ended")
    assert page.context.pages == [page]


def test_outline_is_updated_for_every_played_frame(page, site, page_path):
    open_page(page, f"{site[1]}/plain/clickable/")
    page.wait_for_function("video.src.startsWith('blob:') && video.readyState > 1")
    samples = page.evaluate("""() => new Promise((done) => {
        const samples = [];
        const onFrame = (_, { mediaTime }) => {
            samples.push([mediaTime, document.querySelector("path[data-id]").getBBox().x]);
            video.requestVideoFrameCallback(onFrame);
        };
        video.requestVideoFrameCallback(onFrame);
        video.onended = () => done(samples);
        video.play();
    })""")
    assert len(samples) > 5
    for seconds, left in samples:
        assert left == 2 * TIMES.index(TIMES[0] + round(1000 * seconds))


@pytest.mark.parametrize(
    ("name", "codec", "audio_start"),
    [("a.ts", "aac", 4.7), ("a.mkv", "aac", 5.5), ("a.mkv", "libmp3lame", 4), ("a.ts", "ac3", 4.7)],
)
def test_audio_plays_without_shifting_frames(page, tmp_path, name, codec, audio_start):
    source = make_clip_with_audio(
        tmp_path / name, codec, 48000, video_start=5, audio_start=audio_start
    )
    open_page(page, export(make_run(tmp_path / "out", source), "clickable")[0].as_uri())
    media_time = page.evaluate("""() => new Promise((done) => {
        video.requestVideoFrameCallback((_, { mediaTime }) => done(mediaTime));
        video.currentTime = 1.61;
    })""")
    assert media_time == pytest.approx(1.6, abs=1e-5)
    page.keyboard.press("k")
    wait_for_frame(page, 49)
    assert page.evaluate("video.webkitAudioDecodedByteCount") > 0


def test_object_moving_under_stationary_pointer_is_highlighted(page, page_path):
    open_page(page, page_path.as_uri())
    assert get_highlighted_ids(page, get_probe_points(page)[2]) == []
    seek_to_frame(page, 8)
    assert page.locator(HIGHLIGHTED).count() == 1 and page.locator("#tag").is_visible()


def test_rotated_anamorphic_source_aligns_at_any_viewport_size(page, site):
    def prepare(stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    open_page(page, export_page(site, "rotated", prepare, quarter_turns=1).as_uri())
    seek_to_frame(page, 25)
    for width, height in [(1280, 800), (320, 700), (900, 260)]:
        page.set_viewport_size({"width": width, "height": height})
        assert_outline_matches_video(page)
        _, _, box_width, box_height = find_red_box(page)
        assert box_height / box_width == pytest.approx(3 / 2, abs=0.05)
    page.keyboard.press("f")
    page.wait_for_function("document.fullscreenElement")
    assert_outline_matches_video(page)
    assert get_highlighted_ids(page, get_probe_points(page)[0]) == ["1"]


def test_tap_shows_name_and_opens_link(page, page_path):
    open_page(page, page_path.as_uri())
    on_ring, *_ = get_probe_points(page)
    dots = page.locator('path[data-id="7"]').bounding_box()
    page.touchscreen.tap(dots["x"] + dots["width"] - 20, dots["y"] + 20)
    assert page.locator("#tag").inner_text() == "Object 7" and len(page.context.pages) == 1
    with page.context.expect_page():
        page.touchscreen.tap(*on_ring)
    assert page.locator("#tag-name").text_content() == NAME


def test_keyboard_controls_playback_and_links(page, site, page_path):
    open_page(page, page_path.as_uri())
    for key, index in [
        (".", 1),
        (".", 2),
        (".", 3),
        (",", 2),
        ("ArrowRight", 59),
        ("ArrowLeft", 0),
    ]:
        page.keyboard.press(key)
        wait_for_frame(page, index)
    for key, state in [(" ", "!video.paused"), ("k", "video.paused"), ("m", "video.muted")]:
        page.keyboard.press(key)
        assert page.evaluate(state)
    for _ in range(6):
        page.keyboard.press("Tab")
    assert page.locator(HIGHLIGHTED).get_attribute("data-id") == "1"
    with page.context.expect_page() as opened:
        page.keyboard.press("Enter")
    opened.value.wait_for_url(f"{site[1]}/shop.html?*")


def test_player_ignores_non_http_link(page, site, page_path):
    link = json.dumps(f"{site[1]}/shop.html?a=1&b='2'")
    edited = page_path.with_name("edited.html")
    edited.write_bytes(page_path.read_bytes().replace(link.encode(), b'" JavaScript:throw 1"'))
    open_page(page, edited.as_uri())
    page.evaluate("() => { window.open = () => { throw new Error('followed') } }")
    page.mouse.click(*get_probe_points(page)[0])
    assert page.locator("#tag").is_visible() and not page.locator("#objects a").count()
