#!/bin/sh
# Usage: check.sh [EXTRA,...]
# Without a Docker engine: runs an image's install step on a copy of its build context, and then
# a batch with what was installed, once the source is gone.
set -eu

cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source" "$work/data"
sed -n 's/^!//p' docker/Dockerfile.dockerignore | xargs cp -r --parents -t "$work/source"
PATH="$work/gpuseg/bin:$PATH" sh "$work/source/docker/install.sh" "$work/gpuseg" "${1:-}"
rm -r "$work/source"
du -sh "$work/gpuseg"

cd "$work/data"
set -- env -i PATH="$work/gpuseg/bin"
"$@" gpuseg demo -o demo
echo '{"name": "fish", "input": "demo/clip.mp4", "mask": "demo/prompt.png"}' >jobs.jsonl
"$@" gpuseg batch jobs.jsonl -o out
diff -r demo/masks out/fish/masks
