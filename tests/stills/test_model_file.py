"""The files in `models/` were written by release 0.1.0 from `support/categories.py`.

They represent users' stored models. Never regenerate them: the code must keep reading them.
"""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from gpuseg import InputError, OutputError
from gpuseg.metrics import jaccard
from gpuseg.stills.canvas import Canvas, upload_image
from gpuseg.stills.category import compute_category_cues, compute_image_cues
from gpuseg.stills.features import measure_features
from support.categories import make_depth, make_example, make_examples
from support.operations import make_grid, render_texture

PLAIN = Path(__file__).parent / "models" / "striped-version-1.model"
WITH_ICA_AND_DEPTH = PLAIN.with_name("red-ica-depth-version-1.model")


def write_modified_model(tmp_path, members) -> Path:
    """Return the path of a copy with `members` replaced, or omitted where they are None."""
    path = tmp_path / "altered.model"
    with zipfile.ZipFile(PLAIN) as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            if (content := members.get(name, source.read(name))) is not None:
                copy.writestr(name, content)
    return path


def make_header(**changes):
    with zipfile.ZipFile(PLAIN) as source:
        return {"model.json": json.dumps(json.loads(source.read("model.json")) | changes)}


def to_npy(array) -> bytes:
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def test_version_1_files_work_on_either_backend(backend):
    to_device, to_host = backend.device.adopt, backend.device.to_host
    image, truth = make_example("striped", 50)
    assert jaccard(to_host(gpuseg.load_model(PLAIN).segment(to_device(image))), truth) > 0.85
    image, truth = make_example("red", 50)
    mask = gpuseg.load_model(WITH_ICA_AND_DEPTH).segment(
        to_device(image), {"depth": make_depth(truth)}
    )
    assert jaccard(to_host(mask), truth) > 0.9


@pytest.mark.parametrize("path", [PLAIN, WITH_ICA_AND_DEPTH], ids=["plain", "ica and depth"])
def test_version_1_files_are_saved_with_identical_members(tmp_path, path):
    def read_members(model_path):
        with zipfile.ZipFile(model_path) as archive:
            return [(name, archive.read(name)) for name in archive.namelist()]

    gpuseg.load_model(path).save(tmp_path / "copy")
    assert read_members(tmp_path / "copy") == read_members(path)


def test_features_and_cues_match_version_1():
    """If this fails, stored models have changed meaning. Keep the old measurements for them."""
    image = (render_texture(make_grid(128, 128), seed=3)[..., :3] * (1, 3, 3) + (0, 128, 128)).clip(
        0, 255
    )
    with np.load(WITH_ICA_AND_DEPTH) as stored, upload_image(image.astype(np.uint8)) as source:
        canvas = Canvas(source, source.bounds)
        cues = compute_category_cues(
            canvas, stored["position"], stored["colors"]
        ) + compute_image_cues(canvas)
        features = measure_features(canvas)
    fine = [147, 72, 150, 104, 227, 108, 138, 87, 149, 136, 196, 88]
    coarse = [132, 97, 137, 155, 128, 119, 128, 102, 128, 150, 129, 168]
    assert features[:, 40, 75] == pytest.approx(fine + coarse, abs=1.5)
    assert np.concatenate(cues)[:, 40, 75] == pytest.approx([-1.09, -0.04, 0.35, -0.64], abs=0.03)


def test_save_is_lossless_and_deterministic(tmp_path):
    model = gpuseg.learn(*make_examples("red", 2))
    model.save(tmp_path / "new" / "first")
    loaded = gpuseg.load_model(str(tmp_path / "new" / "first"))
    gpuseg.learn(*make_examples("red", 2)).save(tmp_path / "second")
    assert (tmp_path / "new" / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert (loaded.relevance, loaded.weights) == (model.relevance, model.weights)
    image, _ = make_example("red", 50)
    assert (loaded.segment(image) == model.segment(image)).all()


def test_a_failed_save_keeps_the_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_bytes(b"earlier")
    monkeypatch.setattr(zipfile.ZipFile, "writestr", raise_disk_full)
    with pytest.raises(OutputError, match="No space left"):
        gpuseg.load_model(PLAIN).save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (make_header(format_version=2), "version 2, which is newer .* upgrade gpuseg"),
        (make_header(format_version="1"), "damaged: it has no format version"),
        (make_header(format="other"), "not a gpuseg model"),
        (make_header(planes=None), "damaged: 'planes' is None"),
        (make_header(context=1), "damaged: 'context' is 1"),
        (make_header(planes=["depth"]), "damaged: its array 'ranges'"),
        ({"model.json": "{"}, "damaged"),
        ({"weights.npy": None}, "damaged: its array 'weights' is missing"),
        ({"weights.npy": to_npy(np.full(29, np.nan, np.float32))}, "its array 'weights'"),
        ({"weights.npy": to_npy(np.array([print], object))}, "damaged: it is truncated or altered"),
        ({"weights.npy": b"\x93NUMPY\x01\x00\x04\x00{'[\n"}, "damaged"),
        ({"unmixing.npy": to_npy(np.float32(1))}, "its array 'unmixing'"),
        ({"ranges.npy": to_npy(np.zeros((24, 2), np.float32))}, "impossible values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_modified_file_gets_a_clear_error(tmp_path, members, message):
    with pytest.raises(InputError, match=message):
        gpuseg.load_model(write_modified_model(tmp_path, members))


def test_truncation_and_bit_flips_are_rejected_or_harmless(tmp_path):
    content, path = PLAIN.read_bytes(), tmp_path / "broken.model"
    gpuseg.load_model(PLAIN).save(tmp_path / "intact")
    for offset in [*range(0, len(content), 997), *range(len(content) - 600, len(content), 7)]:
        path.write_bytes(content[:offset])
        with pytest.raises(InputError, match=r"broken\.model"):
            gpuseg.load_model(path)
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 0x55]) + content[offset + 1 :])
        try:
            gpuseg.load_model(path).save(path)
        except InputError:
            continue
        assert path.read_bytes() == (tmp_path / "intact").read_bytes()


@pytest.mark.parametrize("compression_type", [12, 14, 93], ids=["bzip2", "lzma", "zstd"])
def test_a_damaged_compression_type_is_an_input_error(tmp_path, compression_type):
    content = bytearray(PLAIN.read_bytes())
    content[content.index(b"PK\x01\x02") + 10] = compression_type
    (tmp_path / "broken.model").write_bytes(content)
    with pytest.raises(InputError, match="neither stored nor compressed with deflate"):
        gpuseg.load_model(tmp_path / "broken.model")


def test_a_missing_or_foreign_file_is_rejected(tmp_path):
    for path, message in (
        (tmp_path / "none", "cannot read"),
        (Path(__file__), "not a gpuseg model"),
    ):
        with pytest.raises(InputError, match=message):
            gpuseg.load_model(path)


@pytest.mark.parametrize(
    ("name", "message"), [(".", "it is a directory"), ("file/m", "file is a file")]
)
def test_save_reports_a_conflicting_path(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    with pytest.raises(OutputError, match=message):
        gpuseg.load_model(PLAIN).save(name)
