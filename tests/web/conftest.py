import time
from contextlib import ExitStack

import numpy as np
import pytest

from tests.web.clip import create_clip

ORIGIN = "http://127.0.0.1:8000"
TOKEN = "0123456789abcdef"


class Tab:
    """An API client that, like the page, keeps the last state that it received."""

    def __init__(self, session, client):
        self.session, self.client = session, client
        self.refresh_state()

    def refresh_state(self):
        self.state = self.client.get("/api/state").json()
        return self.state

    def post(self, path, **fields):
        version = {key: self.state[key] for key in ("session", "revision")}
        response = self.client.post(f"/api/{path}", json=version | fields)
        if response.is_success:
            self.state = response.json()
        return response

    def post_edit(self, kind, object=1, **fields):
        return self.post("edit", edit={"kind": kind, "object": object, **fields})

    def apply_edit(self, *arguments, **fields):
        response = self.post_edit(*arguments, **fields)
        assert response.is_success, response.text

    def run_task(self, path, **fields):
        response = self.post(path, **fields)
        assert response.is_success, response.text
        return self.wait_for_task()

    def wait_for_task(self):
        while self.refresh_state()["task"]["status"] == "running":
            time.sleep(0.01)
        return self.state["task"]

    @property
    def marks(self):
        return [(mark["frame"], mark["object"], mark["kind"]) for mark in self.state["marks"]]

    def render_labels(self, index):
        """Rasterize the outlines of frame `index` by the even-odd rule, as the page does."""
        labels = np.zeros((self.state["height"], self.state["width"]), np.uint8)
        for shape in self.client.get(f"/api/overlays/{index}").json()["shapes"]:
            crossings = np.zeros((len(labels), labels.shape[1] + 1), int)
            for ring in shape["rings"]:
                corners = np.reshape(ring, (-1, 2))
                for (x, y), (_, next_y) in zip(corners, np.roll(corners, -1, axis=0), strict=True):
                    crossings[min(y, next_y) : max(y, next_y), x] += 1
            labels[crossings.cumsum(axis=1)[:, :-1] % 2 == 1] = shape["id"]
        return labels


@pytest.fixture
def clip():
    return create_clip((90, 160), 8)


@pytest.fixture
def open_tab(tmp_path, clip):
    """A function that starts a session on paths under `tmp_path`, and returns a Tab for it."""
    pytest.importorskip("fastapi")
    from fastapi.testclient import TestClient

    from gpuseg.web.routes import create_app
    from gpuseg.web.session import Session

    clip.write_video(tmp_path / "clip.mp4")

    def start_session(source="clip.mp4", prompts="prompts.json", output="out"):
        paths = (tmp_path / name for name in (source, prompts, output))
        session = stack.enter_context(Session(*paths, "cpu", "standard"))
        session.clip.is_counted.wait()
        client = TestClient(create_app(session, TOKEN), base_url=f"{ORIGIN}/{TOKEN}")
        return Tab(session, stack.enter_context(client))

    with ExitStack() as stack:
        yield start_session


@pytest.fixture
def tab(open_tab):
    return open_tab()
