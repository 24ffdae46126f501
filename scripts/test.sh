#!/usr/bin/env bash
# Sets up, installs what only the tests need, then runs them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
source scripts/packages.sh

install_unless g++ g++ binutils
install_unless ssh openssh-client
install_unless ps procps
install_unless /usr/aarch64-linux-gnu/lib/libstdc++.so.6 libc6-arm64-cross libstdc++6-arm64-cross
install_unless /usr/arm-linux-gnueabihf/lib/libc.so.6 libc6-armhf-cross
if [ ! -e /usr/sbin/sshd ]; then
  # The tests start their own server on loopback. This file keeps the system's from starting.
  as_root touch /etc/ssh/sshd_not_to_be_run
  install_unless /usr/sbin/sshd openssh-server
fi

# TVM's AArch64 libraries, for the RPC server that runs under QEMU.
if ! cmp -s pyproject.toml .venv/aarch64/installed.toml; then
  .venv/bin/python -m pip install --quiet --upgrade --no-deps --no-compile --only-binary :all: \
    --platform manylinux_2_28_aarch64 --target .venv/aarch64 \
    $(grep -o 'apache-tvm[^" ]*==[^"]*' pyproject.toml | sed 's/\[.*\]//')
  cp pyproject.toml .venv/aarch64/installed.toml
fi

# A file's tests stay in one process, since they share compiled bundles.
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
