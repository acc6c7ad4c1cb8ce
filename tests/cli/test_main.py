import io
import subprocess
import sys

import pytest

from gpuseg import __version__
from gpuseg.cli import progress


def test_version(gpuseg):
    outcome = gpuseg("--version")
    assert (outcome.status, outcome.out) == (0, f"gpuseg {__version__}\n")


def test_no_arguments_lists_commands(gpuseg):
    assert "evaluate" in gpuseg("").out


def test_help_does_not_import_heavy_modules():
    command = [sys.executable, "-X", "importtime", "-m", "gpuseg", "track", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "--overwrite" in process.stdout
    assert loaded & {"typer", "numpy", "av", "cv2", "PIL", "rich"} == {"typer"}


@pytest.mark.parametrize(
    ("line", "fragment"),
    [("trace", "trace"), ("track a -o b", "--mask"), ("doctor --fast", "--fast")],
)
def test_usage_error_is_one_line(gpuseg, line, fragment):
    gpuseg(line).assert_refused(fragment)


def test_path_is_escaped_onto_one_line(gpuseg):
    gpuseg("saliency [/red]é\n\udcff.png -o a.png").assert_refused(r"[/red]é\n\udcff.png")


def test_progress_without_terminal_prints_lines(capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with progress.show_progress("Tracking", expected=1) as advance:
        advance()
        advance()
    assert capsys.readouterr().err == "Tracking: 1 of 1 frames\nTracking: 2 frames\n"


def test_progress_on_terminal_shows_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress.show_progress("Tracking", expected=3) as advance:
        advance()
    assert "1/3" in terminal.getvalue()
