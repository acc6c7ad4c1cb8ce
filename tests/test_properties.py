"""For any size, mask, strides or file, the result is valid or an InputError, on both backends."""

import json
import math
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import gpuseg
from gpuseg.errors import InputError
from gpuseg.io import read_image, read_mask, read_prompts
from support.images import make_natural_image
from support.strategies import (
    boxes,
    corrupted_bytes,
    images,
    images_with_masks,
    masks,
    modified_json,
    sizes,
)

MODEL = Path(__file__).parent / "stills/models/striped-version-1.model"
PROMPTS = {
    "format_version": 1,
    "objects": [{"id": 1, "name": "kite", "link": "https://example.com"}],
    "prompts": [
        {"frame": 0, "object": 1, "mask": "mask.png"},
        {"frame": 0, "object": 2, "box": [2, 3, 9, 8], "clicks": [[5, 6, "in"]]},
        {"frame": 1, "object": 1, "absent": True},
    ],
}
# For tests whose examples take a large fraction of a second.
fewer_examples = settings(max_examples=settings().max_examples // 3)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@st.composite
def prompted_images(draw):
    size = height, width = draw(sizes())
    click = st.tuples(st.integers(0, width - 1), st.integers(0, height - 1), st.booleans())
    clicks = draw(st.lists(click, max_size=3, unique_by=lambda click: click[:2]))
    return draw(images(size)), draw(boxes(size)), clicks


@st.composite
def clips(draw):
    size = draw(sizes())
    return [draw(images(size)) for _ in range(3)], draw(masks(size))


def assert_is_mask(mask, image, clicks=()):
    assert (mask.shape, mask.dtype) == (image.shape[:2], bool)
    assert all(mask[y, x] == inside for x, y, inside in clicks)


def assert_agree(first, second):
    """Rounding differs, which can move pixels that have no evidence either way."""
    assert np.count_nonzero(first != second) <= max(0.02 * first.size, 3)


@given(prompted_images())
def test_segment_box_satisfies_the_constraints(prompted):
    image, box, clicks = prompted
    mask = gpuseg.segment_box(image, box, clicks)
    assert_is_mask(mask, image, clicks)
    if not clicks:
        x, y, width, height = box
        assert mask.sum() == mask[y : y + height, x : x + width].sum()


@given(prompted_images())
def test_segment_clicks_satisfies_the_constraints(prompted):
    image, _, clicks = prompted
    if any(inside for *_, inside in clicks):
        assert_is_mask(gpuseg.segment_clicks(image, clicks), image, clicks)
    else:
        with pytest.raises(InputError, match="must be inside"):
            gpuseg.segment_clicks(image, clicks)


@fewer_examples
@given(st.lists(images_with_masks(), min_size=1, max_size=2), st.booleans())
def test_a_learned_model_can_be_saved_and_used(tmp_path, examples, ica):
    try:
        model = gpuseg.learn(*zip(*examples, strict=True), ica=ica)
    except InputError as error:
        assert "the masks" in str(error)
        return
    assert math.isclose(sum(model.relevance.values()), 1, rel_tol=1e-4)
    model.save(tmp_path / "model")
    assert_detects(gpuseg.load_model(tmp_path / "model"), examples[0][0])


def assert_detects(model, image):
    detection = model.find(image)
    assert_is_mask(detection.mask, image)
    assert 0 <= detection.confidence <= 1


@given(sizes().flatmap(images))
def test_a_model_accepts_any_image(image):
    assert_detects(gpuseg.load_model(MODEL), image)


def assert_is_consistent(result, shape):
    assert (result.labels.shape, result.labels.dtype) == (shape, np.uint8)
    assert sum(tracked.area for tracked in result.objects) == np.count_nonzero(result.labels)
    for tracked in result.objects:
        rows, columns = np.nonzero(result.labels == tracked.id)
        assert tracked.area == len(rows) and 0 <= tracked.confidence <= 1
        if tracked.area:
            corner = columns.min(), rows.min()
            assert tuple(tracked.box) == (*corner, np.ptp(columns) + 1, np.ptp(rows) + 1)
        else:
            assert tracked.box is None


@given(clips(), st.integers(0, 2))
def test_tracking_keeps_the_prompt_and_reports_consistent_objects(clip, frame):
    frames, mask = clip
    if not mask.any():
        with pytest.raises(InputError, match="empty"):
            gpuseg.track(frames, mask, "cpu", frame=frame)
        return
    results = list(gpuseg.track(frames, mask, "cpu", frame=frame))
    assert [result.index for result in results] == [0, 1, 2]
    assert np.array_equal(results[frame].labels, mask)
    for result in results:
        assert_is_consistent(result, mask.shape)


@pytest.mark.slow
@fewer_examples
@given(prompted_images())
def test_the_backends_agree_on_stills(cuda, prompted):
    image, box, clicks = prompted
    model, inside = gpuseg.load_model(MODEL), [(*box[:2], True)]
    for segment in (
        lambda image: gpuseg.segment_box(image, box, clicks),
        lambda image: gpuseg.segment_clicks(image, inside),
        model.segment,
    ):
        assert_agree(segment(image), cuda.device.to_host(segment(cuda.device.view(image))))


@pytest.mark.slow
@fewer_examples
@given(clips().filter(lambda clip: clip[1].any()))
def test_the_backends_agree_on_a_step(cuda, clip):
    (first, second, _), mask = clip
    cpu_result, cuda_result = (
        gpuseg.Tracker(first, mask, device).step(second) for device in ("cpu", "cuda")
    )
    assert_is_consistent(cuda_result, mask.shape)
    assert_agree(cpu_result.labels, cuda_result.labels)


@given(st.data())
def test_a_corrupted_model_is_rejected_or_works(tmp_path, data):
    with zipfile.ZipFile(MODEL) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = data.draw(st.sampled_from(sorted(members)))
    if name.endswith(".json") and data.draw(st.booleans()):
        members[name] = json.dumps(data.draw(modified_json(json.loads(members[name])))).encode()
    else:
        members[name] = data.draw(corrupted_bytes(members[name]))
    with zipfile.ZipFile(tmp_path / "member", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    (tmp_path / "archive").write_bytes(data.draw(corrupted_bytes(MODEL.read_bytes())))
    for name in ("member", "archive"):
        with suppress(InputError):
            assert_detects(gpuseg.load_model(tmp_path / name), make_natural_image(24, 32))


@given(
    modified_json(PROMPTS).map(lambda it: json.dumps(it).encode())
    | corrupted_bytes(json.dumps(PROMPTS).encode())
)
def test_a_corrupted_prompts_file_is_rejected_or_works(tmp_path, content):
    Image.fromarray(np.eye(24, 32, dtype=bool)).save(tmp_path / "mask.png")
    (tmp_path / "prompts.json").write_bytes(content)
    with suppress(InputError):
        read_prompts(tmp_path / "prompts.json")
        for result in gpuseg.track(
            2 * [make_natural_image(24, 32)], tmp_path / "prompts.json", "cpu"
        ):
            assert_is_consistent(result, (24, 32))


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "gif", "webp", "bmp"])
@given(st.data())
def test_a_corrupted_image_is_rejected_or_read(tmp_path, suffix, data):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(data.draw(sizes(16).flatmap(images))).save(path)
    path.write_bytes(data.draw(corrupted_bytes(path.read_bytes()) | st.just(path.read_bytes())))
    for read, dimensions in ((read_image, 3), (read_mask, 2)):
        with suppress(InputError):
            pixels = read(path)
            assert (pixels.ndim, pixels.dtype) == (dimensions, np.uint8)


@pytest.mark.parametrize("path", [None, 3, b"model", "a\0b"])
def test_an_invalid_path_is_rejected(path):
    for read in (gpuseg.load_model, read_image, read_mask):
        with pytest.raises(InputError, match="path"):
            read(path)
