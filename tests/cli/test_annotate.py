import os
import signal
import socket
import sys
import time
from urllib.parse import urljoin, urlsplit

import pytest
from PIL import Image

from support.page_driver import start_annotator

pytest.importorskip("fastapi")
httpx2 = pytest.importorskip("httpx2")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone.mp4", "gone.mp4"),
        ("frames --quality best", "unknown quality"),
        ("frames --port 70000", "--port"),
        ("frames --prompts truth/f0.png", "f0.png"),
        ("frames -o truth/f0.png", "expected a directory"),
    ],
)
def test_bad_input_prints_one_line_and_writes_nothing(
    gpuseg, clip_files, tmp_path, arguments, message
):
    gpuseg(f"annotate --device cpu {arguments}").assert_refused(message)
    assert {path.name for path in tmp_path.iterdir()} == {"frames", "truth"}


def test_error_names_the_port_in_use(gpuseg, clip_files):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        gpuseg(f"annotate frames --port {port}").assert_refused(f"port {port}")


def test_error_names_the_missing_extra(gpuseg, clip_files, monkeypatch):
    monkeypatch.delitem(sys.modules, "gpuseg.web.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    gpuseg("annotate frames").assert_refused("uvicorn", "[web]")


def test_each_start_requires_its_own_token(clip_files, tmp_path):
    with (
        start_annotator(tmp_path / "frames") as (_, url),
        start_annotator(tmp_path / "frames") as (_, other_url),
        httpx2.Client(trust_env=False) as client,
    ):
        frame_url = f"{url}api/frames/0"
        assert client.get(frame_url).status_code == 200
        for prefix in ("/", urlsplit(other_url).path):
            assert client.get(urljoin(url, f"{prefix}api/frames/0")).status_code == 403


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "kill"])
def test_signal_stops_tracking_and_keeps_the_prompts(tmp_path, signal_number):
    frames, annotator_directory = tmp_path / "frames", tmp_path / "frames.gpuseg"
    frames.mkdir()
    Image.effect_noise((64, 48), 50).save(frames / "0.png")
    for index in range(1, 3000):
        (frames / f"{index}.png").hardlink_to(frames / "0.png")
    with start_annotator(frames) as (process, url), httpx2.Client(trust_env=False) as client:
        assert url.startswith("http://127.0.0.1:")
        state = client.get(f"{url}api/state").json()
        box = {"kind": "box", "object": 1, "frame": 0, "box": [9, 9, 20, 20]}
        state = client.post(f"{url}api/edit", json=state | {"edit": box}).json()
        client.post(f"{url}api/track", json=state)
        while not client.get(f"{url}api/state").json()["task"]["done"]:
            time.sleep(0.02)
        process.send_signal(signal_number)
        assert (process.wait(30), "Traceback" in process.stderr.read()) == (0, False)
    assert {path.name for path in annotator_directory.rglob("*")} == {"prompts.json"}
