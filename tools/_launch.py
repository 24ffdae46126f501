"""Runs a tvmseg command, from the checkout's .venv if this Python does not have tvmseg."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def launch(command: str) -> None:
    arguments = [command, *sys.argv[1:]]
    if find_spec("tvmseg") and find_spec("tvm"):
        from tvmseg.cli import main

        main(arguments)
    python = ROOT / ".venv" / "bin" / "python"
    if not python.exists():
        sys.exit(f"error: tvmseg is not installed; run {ROOT / 'scripts' / 'setup.sh'}")
    os.execv(python, [str(python), "-m", "tvmseg", *arguments])
