"""Running pytest in a child process."""

import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]

# Startup dominates the run time, so no plugin is loaded.
_OPTIONS = ("-q", "-x", "--disable-plugin-autoload", "-p", "no:cacheprovider")


def run_pytest(
    *arguments: str | Path, timeout: float | None = None, **variables: str
) -> subprocess.CompletedProcess[str]:
    """Run pytest with `arguments` until the first failure, adding `variables` to the environment.

    Raise `subprocess.TimeoutExpired` after `timeout` seconds.
    """
    return subprocess.run(
        [sys.executable, "-m", "pytest", *_OPTIONS, *arguments],
        cwd=REPOSITORY,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )
