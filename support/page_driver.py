"""`gpuseg annotate` in a subprocess, and a driver for its page in a browser."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import gpuseg


@contextmanager
def start_annotator(*arguments):
    """Yield the process and the URL of its page."""
    command = [sys.executable, "-m", "gpuseg", "annotate", "--device", "cpu", *map(str, arguments)]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with subprocess.Popen(command, cwd=Path(gpuseg.__file__).parents[1], **pipes) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())
            assert url, process.stderr.read()
            yield process, url[0]
        finally:
            process.kill()


class PageDriver:
    """Sends mouse and keyboard input to the page. Points are in frame coordinates."""

    def __init__(self, page, url):
        self.page = page
        page.goto(url)
        page.locator("#frame-canvas[data-frame='0']").wait_for()

    def wait_for_frame(self, index):
        self._wait_until(f"model.frame.index === {index}")

    def seek_frame(self, index):
        self.page.get_by_role("spinbutton", name="Frame").fill(str(index))
        self.page.keyboard.press("Enter")
        self.wait_for_frame(index)

    def to_screen_point(self, x, y):
        return self.page.evaluate(
            """async ([x, y]) => {
              const {getStageMatrix} = await import("./js/viewport.js");
              const point = getStageMatrix().transformPoint({x, y});
              const {left, top} = document.getElementById("frame-canvas").getBoundingClientRect();
              return [left + point.x, top + point.y];
            }""",
            [x, y],
        )

    def get_color(self, x, y):
        return self.page.evaluate(
            """([x, y]) => {
              const canvas = document.getElementById("frame-canvas");
              const {left, top} = canvas.getBoundingClientRect();
              return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data];
            }""",
            self.to_screen_point(x, y),
        )[:3]

    def press_and_move(self, *points):
        self.page.mouse.move(*self.to_screen_point(*points[0]))
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*self.to_screen_point(*point), steps=3)

    def drag_path(self, *points):
        self.press_and_move(*points)
        self.page.mouse.up()
        self.wait_until_idle()

    def drag_box(self, x, y, width, height):
        self.drag_path((x, y), (x + width, y + height))

    def click_point(self, x, y, button="left"):
        self.page.mouse.click(*self.to_screen_point(x + 0.5, y + 0.5), button=button)
        self.wait_until_idle()

    def press_key(self, name):
        self.page.keyboard.press(name)
        self.wait_until_idle()

    def wait_until_idle(self):
        """Wait until every change is saved and its mask is drawn."""
        self._wait_until(
            "!model.isSaving && !model.previews.length"
            " && model.frame.version === `${model.state.revision} ${model.state.runNumber}`"
        )

    def run_tracking(self):
        self.page.get_by_role("button", name=re.compile("^Track")).click()
        self.wait_until_idle()
        self._wait_until("model.state.task.status !== 'running'")
        self.page.get_by_text(re.compile(r"^Tracked \d+ frames")).wait_for()
        self.wait_until_idle()

    def _wait_until(self, condition):
        """Subscribe to the page's model, as Playwright's polling interval would add latency."""
        self.page.evaluate(
            """async () => {
              const {model, watch} = await import("./js/model.js");
              await new Promise((resolve, reject) => {
                watch(() => [CONDITION], () => CONDITION && resolve());
                setTimeout(reject, 120000, new Error("timed out waiting for the condition"));
              });
            }""".replace("CONDITION", f"({condition})")
        )
