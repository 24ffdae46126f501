"""The freestanding example, built and run by the commands in its first comment."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from graphs import segmenter

import tvmseg
from tvmseg.runtime.interface import Status
from tvmseg.toolchain import zig

EXAMPLE = Path(__file__).parents[2] / "examples/hexagon/segment.c"
TEXT = EXAMPLE.read_text().replace("\\\n", "")


@pytest.mark.parametrize("target", ["hexagon-v66", "hexagon", "hexagon-v73"])
def test_a_program_without_a_c_library_gets_the_mask(target, tmp_path):
    case = segmenter((16, 24), c=12)
    tvmseg.compile(case.save(tmp_path), target, out=tmp_path / "build/dsp")
    shutil.copytree(EXAMPLE.parent, tmp_path / "examples/hexagon")
    for command in re.findall(r"python -m ziglang (.*)", TEXT):
        zig(*shlex.split(command), folder=tmp_path)
    emulator = re.search(r"(qemu-hexagon .*) <", TEXT)[1].split()

    def run(grid):
        return subprocess.run(emulator, input=grid.tobytes(), capture_output=True, cwd=tmp_path)

    grid = case.inputs(1)
    done = run(grid)
    assert done.returncode == 0
    case.check_masks(np.frombuffer(done.stdout, bool), grid, "int8")
    assert run(grid[:, 1:]).returncode == 100
    assert run(grid * np.nan).returncode == Status.INPUT_NOT_FINITE
