#!/usr/bin/env bash
# Installs tvmseg and its tools into .venv, and QEMU from the system's packages. Safe to repeat.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

install_unless qemu-hexagon qemu-user

if ! cmp -s pyproject.toml .venv/installed.toml; then
  python3 -m venv .venv
  # The release of PyTorch that the figures in the docs were trained with.
  .venv/bin/python -m pip install torch==2.13.0 --editable ".[dev]"
  cp pyproject.toml .venv/installed.toml
fi
