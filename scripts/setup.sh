#!/usr/bin/env bash
# Installs tvmseg and its tools into .venv, and QEMU from the system's packages. Safe to repeat.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v qemu-hexagon >/dev/null; then
  if ! command -v apt-get >/dev/null; then
    echo "error: qemu-hexagon is missing; install your system's qemu-user package" >&2
    exit 1
  fi
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq qemu-user
fi

if ! cmp -s pyproject.toml .venv/installed.toml; then
  python3 -m venv .venv
  # The release of PyTorch that the figures in the docs were trained with.
  .venv/bin/python -m pip install torch==2.13.0 --editable ".[dev]"
  cp pyproject.toml .venv/installed.toml
fi
