"""The requests go to the in-process application, without a socket."""

import pytest

from tests.web.conftest import ORIGIN, TOKEN

PATHS = ["", "index.html", "js/main.js", "api/state", "api/frames/0", "results/coco.json"]


@pytest.mark.parametrize(
    "prefix",
    ["", "/", f"/{TOKEN[:-1]}", f"/{TOKEN}0", f"/{TOKEN.upper()}", f"/js/{TOKEN}", "/é%ff"],
)
def test_requests_without_the_token_are_rejected(tab, tmp_path, prefix):
    for path in PATHS:
        response = tab.client.get(f"{ORIGIN}{prefix}/{path}")
        assert (response.status_code, TOKEN in response.text) == (403, False)
    body = tab.state | {"edit": {"kind": "absent", "object": 1, "frame": 0}}
    for path in ("edit", "track", "cancel"):
        assert tab.client.post(f"{ORIGIN}{prefix}/api/{path}", json=body).status_code == 403
    assert not (tmp_path / "prompts.json").exists()


def test_token_is_not_stored_in_a_cookie_or_a_file(tab, tmp_path, clip):
    tab.apply_edit("box", frame=0, box=clip.get_box(0))
    tab.run_task("track")
    for name in ("coco", "clickable"):
        tab.run_task("export", name=name)
    for path in [*PATHS, "results/clickable/index.html"]:
        response = tab.client.get(path)
        assert (response.status_code, response.headers["referrer-policy"]) == (200, "same-origin")
    assert not tab.client.cookies
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if TOKEN.encode() in path.read_bytes()]


def test_url_without_the_final_slash_redirects_to_the_page(tab):
    assert tab.client.get(f"{ORIGIN}/{TOKEN}").url == f"{ORIGIN}/{TOKEN}/"
