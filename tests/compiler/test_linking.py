"""The files of a bundle, as another toolchain sees them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from graphs import segmenter

import tvmseg
from tvmseg.toolchain import c_compiler, zig

CALLER = Path(__file__).with_name("caller.c")
ELF_MACHINES = {"x86_64": 62, "aarch64": 183, "armv7": 40, "hexagon": 164}


@pytest.mark.parametrize(
    ("target", "shape", "c"),
    [
        *((target, (256, 256), 512) for target in ("x86", "arm", "cortex-a7", "hexagon")),
        ("hexagon", (31, 600), 65),
    ],
)
def test_a_c_program_gets_the_mask_within_the_promised_memory(target, shape, c, tmp_path):
    case = segmenter(shape, c)
    bundle = case.compile(tmp_path, target)
    processor = bundle.manifest.target
    shutil.copy(CALLER, bundle.folder)
    flags = "-std=c99", "-Wall", "-Werror", "-static"
    zig(
        *c_compiler(processor),
        *flags,
        "caller.c",
        "libmodel.a",
        "-o",
        "caller",
        folder=bundle.folder,
    )
    tensor = case.inputs(1)
    done = subprocess.run(
        [processor.emulator.program, "-cpu", processor.emulator.cpu, bundle.folder / "caller"],
        input=tensor.tobytes(),
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert 0 < int(done.stderr) < 8 * 1024
    assert bundle.manifest.workspace_bytes < (256 - 8) * 1024
    case.check_masks(np.frombuffer(done.stdout, np.uint8), tensor, bundle.manifest.precision)


@pytest.mark.parametrize("target", ["x86-avx512", "android", "cortex-a7", "hexagon"])
def test_model_so_is_a_library_for_its_processor(target, small, tmp_path):
    bundle = small.compile(tmp_path, target)
    content = (bundle.folder / "model.so").read_bytes()
    kind, machine = np.frombuffer(content[16:20], "<u2")
    assert (content[:4], kind) == (b"\x7fELF", 3)
    assert machine == ELF_MACHINES[bundle.manifest.target.architecture]
    assert b"__tvm_ffi_run\0" in content
    assert b"__tvm_ffi_scores\0" in content


def test_the_same_model_gives_the_same_bytes(small_file, small_bundle, tmp_path):
    again = tvmseg.compile(small_file, out=tmp_path / "again")
    assert again.manifest == small_bundle.manifest
