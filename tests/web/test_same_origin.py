"""The requests go to the in-process application, without a socket."""

import json

import pytest


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "example.com:8000"},
        {"host": "127.0.0.1.example.com"},
        {"origin": "https://example.com"},
        {"origin": "http://127.0.0.1:8001"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
    ids=str,
)
def test_cross_origin_requests_are_rejected(tab, tmp_path, headers):
    tab.client.headers.update(headers)
    for path in ("/", "/api/state", "/api/frames/0"):
        assert tab.client.get(path).status_code == 403
    assert tab.post_edit("absent", frame=0).status_code == 403
    assert not (tmp_path / "prompts.json").exists()


def test_same_origin_request_on_any_port_gets_security_headers(tab):
    headers = {
        "host": "localhost:9",
        "origin": "http://localhost:9",
        "sec-fetch-site": "same-origin",
    }
    response = tab.client.get("/", headers=headers)
    assert "gpuseg annotate" in response.text
    policy = response.headers["content-security-policy"]
    assert "default-src 'self';" in policy
    assert "frame-ancestors 'none'" in policy
    assert response.headers["cross-origin-resource-policy"] == "same-origin"


def test_only_exports_are_served_from_the_run_directory(tab, tmp_path, clip):
    tab.apply_edit("box", frame=0, box=clip.get_box(0))
    tab.run_task("track")
    tab.run_task("export", name="coco")
    (tmp_path / "out" / "notes.txt").write_text("mine")
    manifest = json.loads((tmp_path / "out" / "run.json").read_bytes())
    manifest["extra_files"].append("../prompts.json")
    (tmp_path / "out" / "run.json").write_text(json.dumps(manifest))
    assert tab.client.get("/results/coco.json").status_code == 200
    for path in (
        "/results/notes.txt",
        "/results/%2e%2e/prompts.json",
        "/%2e%2e/routes.py",
        "/docs",
    ):
        assert tab.client.get(path).status_code == 404
