"""Headless Chromium, driven by Playwright. Mark the tests that use it as slow."""

import shutil

import pytest

_EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome")
_TIMEOUT_MILLISECONDS = 30_000


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because Playwright occupies this thread's event loop while it is open."""
    api = pytest.importorskip("playwright.sync_api")
    executable = next(filter(None, map(shutil.which, _EXECUTABLE_NAMES)), None)
    if executable is None:
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=["--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A new tab with touch and mouse input. An uncaught script error fails the test."""
    errors = []
    context = browser.new_context(viewport={"width": 1280, "height": 800}, has_touch=True)
    context.set_default_timeout(_TIMEOUT_MILLISECONDS)
    context.on("weberror", lambda report: errors.append(report.error))
    yield context.new_page()
    context.close()
    assert errors == []
