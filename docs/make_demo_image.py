"""Render docs/demo.jpg from the demo's run directory. Requires the dev extra, and chromium on PATH.

gpuseg demo && gpuseg export gpuseg-demo alpha && python docs/make_demo_image.py gpuseg-demo
"""

import io
import shutil
import sys
from itertools import islice
from pathlib import Path

import av
import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from gpuseg.demo.scene import FRAME_RATE
from gpuseg.io import read_run

PAGE_FRAME, PANEL_FRAME = 84, 104
PAGE_SIZE, PANEL_SIZE, GAP, SQUARE_SIZE = (960, 638), (480, 313), 12, 12


def capture_page(run_directory):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": PAGE_SIZE[0], "height": PAGE_SIZE[1]})
        page.goto((run_directory / "clickable/index.html").absolute().as_uri())
        page.wait_for_selector('[data-frame="0"]')
        page.evaluate(f"video.currentTime = {(PAGE_FRAME + 0.5) / FRAME_RATE}")
        page.wait_for_selector(f'[data-frame="{PAGE_FRAME}"]')
        page.hover("#shapes path")
        return Image.open(io.BytesIO(page.screenshot(animations="disabled")))


def render_panel(video, box):
    """Return a crop of `video` centered on `box`, composited over a checkerboard."""
    with av.open(video) as container:
        frame = next(islice(container.decode(video=0), PANEL_FRAME, None))
        image = Image.fromarray(frame.to_ndarray(format="rgba"))
    left, top = (np.array(box[:2]) + (np.array(box[2:]) - PANEL_SIZE) // 2).tolist()
    image = image.crop((left, top, left + PANEL_SIZE[0], top + PANEL_SIZE[1]))
    squares = (np.indices(PANEL_SIZE[::-1]) // SQUARE_SIZE).sum(axis=0) % 2
    return Image.alpha_composite(
        Image.fromarray(np.uint8(36 + 14 * squares)).convert("RGBA"), image
    )


def main(run_directory):
    canvas = Image.new("RGB", (PAGE_SIZE[0] + GAP + PANEL_SIZE[0], PAGE_SIZE[1]), "#0b0d12")
    canvas.paste(capture_page(run_directory))
    (fish,) = [*read_run(run_directory)][PANEL_FRAME].line["objects"]
    for row, name in enumerate(["overlay.mp4", "alpha.mov"]):
        canvas.paste(
            render_panel(run_directory / name, fish["box"]),
            (PAGE_SIZE[0] + GAP, row * (PANEL_SIZE[1] + GAP)),
        )
    canvas.save(Path(__file__).with_name("demo.jpg"), quality=84, subsampling=0, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
