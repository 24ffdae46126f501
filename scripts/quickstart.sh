#!/usr/bin/env bash
# Sets up, then compiles, verifies and runs the built-in model. Results go to build/.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
export PATH="$PWD/.venv/bin:$PATH"

for target in hexagon host; do
  tvmseg compile --target $target --c 512
  tvmseg verify build/c512-$target
  tvmseg bench build/c512-$target
done
tvmseg run build/c512-host --out build/masks
