"""Counts the instructions of one inference in ONNX Runtime's AArch64 library, as `bench` counts.

    python scripts/count_onnxruntime.py MODEL.onnx

It runs the hand-pruned graph on an emulated Cortex-A76: in float32, and with the dense layers
quantised by ONNX Runtime's own tool. It needs the packages that scripts/test.sh installs,
and takes about five minutes.
"""

import importlib.metadata
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.recognition import recognise
from tvmseg.errors import TvmsegError, first_line
from tvmseg.files import cache_folder
from tvmseg.onnx_file import input_spec, read_model, spec_of
from tvmseg.preprocessing import Preprocessing
from tvmseg.reports.inputs import typical_inputs
from tvmseg.reports.onnx_session import open_session
from tvmseg.reports.peers.hand_pruned import hand_pruned_model
from tvmseg.reports.peers.weights import dynamic_int8
from tvmseg.runtime.devices.step_counter import by_function, executed_blocks
from tvmseg.toolchain import zig

EMULATOR = "qemu-aarch64", "-cpu", "cortex-a76"
LIBRARIES = "/usr/aarch64-linux-gnu/lib"
CPU_INFO = """\
processor : 0
Features : fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc asimddp
CPU implementer : 0x41
CPU architecture: 8
CPU variant : 0x4
CPU part : 0xd0b
CPU revision : 1

"""
SOURCE = Path(__file__).with_suffix(".c")
MOST_FLIPPED = {"f32": 1e-4, "int8": 5e-3}


def fetch_library(version: str) -> Path:
    folder = cache_folder(f"onnxruntime-{version}-aarch64")
    library = folder / f"onnxruntime/capi/libonnxruntime.so.{version}"
    if not library.exists():
        options = "--quiet --upgrade --no-deps --no-compile --only-binary :all:"
        where = "--platform", "manylinux_2_28_aarch64", "--target", str(folder)
        pip = sys.executable, "-m", "pip", "install", *options.split(), *where
        subprocess.run([*pip, f"onnxruntime=={version}"], check=True)
    return library


def build_root(root: Path) -> None:
    """ONNX Runtime picks its kernels by these files, and QEMU would show it this machine's."""
    processors = root / "sys/devices/system/cpu"
    processors.mkdir(parents=True)
    for name in "possible", "present", "online":
        (processors / name).write_text("0\n")
    (root / "proc").mkdir()
    (root / "proc/cpuinfo").write_text(CPU_INFO)
    (root / "lib").symlink_to(LIBRARIES)


def build_program(model: onnx.ModelProto, folder: Path) -> None:
    with (folder / "tensors.h").open("w") as header:
        for role, spec in ("input", input_spec(model)), ("output", spec_of(model.graph.output[0])):
            size = np.prod(spec.shape) * np.dtype(spec.dtype).itemsize
            header.write(
                f"#define {role.upper()}_BYTES {size}\n"
                f'static const char *{role}_name = "{spec.name}";\n'
                f"static const int64_t {role}_shape[] = {{{', '.join(map(str, spec.shape))}}};\n"
            )
    shutil.copy(SOURCE, folder)
    zig("cc", "-target", "aarch64-linux-gnu.2.28", "-O1", SOURCE.name, "-o", "run", folder=folder)


def count(
    model: onnx.ModelProto, tensor: np.ndarray, library: Path, folder: Path
) -> tuple[int, np.ndarray]:
    """The instructions, and the bytes of the mask that they wrote."""
    program, path, output = (str(folder / name) for name in ("run", "model.onnx", "mask"))
    onnx.save(model, path)
    options = "-L", str(folder / "root"), "-E", "ORT_DISABLE_TELEMETRY=1"
    command = *EMULATOR, *options, program, str(library), path, output
    # An ordinary run shows what is wrong sooner, and with its message.
    trial = subprocess.run(command, input=tensor.tobytes(), capture_output=True)
    if trial.returncode:
        reason = trial.stderr.decode() or f"status {trial.returncode}"
        raise TvmsegError(f"ONNX Runtime failed: {first_line(reason)}")
    steps = by_function(executed_blocks(command, tensor.tobytes(), "infer", ["main"])).total()
    if not steps:
        raise TvmsegError("QEMU did not log the instructions; use QEMU 7.2 or newer")
    return steps, np.fromfile(output, np.uint8)


def main(path: str) -> None:
    if not shutil.which(EMULATOR[0]):
        raise TvmsegError(f"{EMULATOR[0]} is missing; run scripts/test.sh once")
    model = read_model(path)
    method = recognise(import_onnx(model))
    if method is None:
        raise TvmsegError(f"{path} is not the frequency-domain method, so it cannot be hand-pruned")
    source = input_spec(model)
    shapes = source.shape, spec_of(model.graph.output[0]).shape
    pruned = hand_pruned_model(method, *shapes)
    quantised = hand_pruned_model(method, *shapes, dense=dynamic_int8)
    sample = next(iter(typical_inputs((), Preprocessing.assumed(method.forward.shape), 1).samples))
    tensor = sample.tensor.reshape(source.shape)
    expected = np.ravel(open_session(model).run(None, {source.name: tensor})[0]) != 0

    version = importlib.metadata.version("onnxruntime")
    library = fetch_library(version)
    print(f"ONNX Runtime {version}, hand-pruned, on an emulated Cortex-A76", flush=True)
    with tempfile.TemporaryDirectory() as name:
        build_root(Path(name, "root"))
        build_program(pruned, Path(name))
        for precision, graph in ("f32", pruned), ("int8", quantised):
            steps, mask = count(graph, tensor, library, Path(name))
            flipped = np.count_nonzero(mask != expected)
            outcome = f"{flipped} cells differ from the reference, which has {expected.sum()} set"
            if flipped > MOST_FLIPPED[precision] * expected.size:
                raise TvmsegError(f"in {precision}, {outcome}")
            print(f"  {precision}: {steps:,} instructions; {outcome}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(sys.argv[1])
    except TvmsegError as error:
        sys.exit(str(error))
