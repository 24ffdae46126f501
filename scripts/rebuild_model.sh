#!/usr/bin/env bash
# Rebuilds the shipped model from simulated scenes: about 20 minutes on two cores, and 8 GB of disk
# in build/. The same command again resumes.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh

.venv/bin/tvmseg prepare --simulated 198068 --out build/simulated.zarr
.venv/bin/tvmseg train build/simulated.zarr --c 512 --layers 2 --out tvmseg/model/simulated-c512.onnx
