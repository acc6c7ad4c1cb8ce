#!/bin/sh
# Usage: install.sh DIRECTORY [EXTRA,...]
# Installs this checkout into a new virtual environment, which holds nothing else, not even pip.
set -eu

source=$(cd "$(dirname "$0")/.." && pwd)
python=$(command -v python3) # Now, as the new environment may come first on PATH.
"$python" -m venv --without-pip "$1"
"$python" -m pip --python "$1/bin/python" install --quiet --no-cache-dir "$source${2:+[$2]}"
"$1/bin/gpuseg" --version
