"""model.so, as each system's dynamic loader sees it."""

import io
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from graphs import SHARES, Case, Graph, segmenter
from onnx import TensorProto
from tvm_ffi import libinfo

from tvmseg.toolchain import c_compiler, zig

HERE = Path(__file__).parent
CPU, HEXAGON = 1, 16
DSP_VERSIONS = {"hexagon-v66": 0x66, "hexagon": 0x68, "hexagon-v73": 0x73}
GLIBC = {
    "aarch64": ("aarch64-linux-gnu.2.28", Path("/usr/aarch64-linux-gnu")),
    "armv7": ("arm-linux-gnueabihf.2.28", Path("/usr/arm-linux-gnueabihf")),
}
ERRORS = [
    "ValueError: the input is on another device",
    "TypeError: the input must have the type float32",
    "ValueError: the input must have the shape",
    "ValueError: a tensor is null",
    "TypeError: the input is not a tensor",
]


def general_operators():
    graph = Graph((1, 40))
    x = graph.input
    y = graph.Div(graph.Sin(x), graph.Sqrt(graph.Add(graph.Exp(x), x)))
    for kind, dividend in (TensorProto.INT32, np.int32(900)), (TensorProto.INT64, np.int64(700)):
        divisor = graph.Cast(graph.Add(graph.Mul(x, 64.0), 1.0), to=kind)
        both = graph.Add(graph.Div(dividend, divisor), graph.Mod(dividend, divisor))
        y = graph.Add(y, graph.Cast(both, to=TensorProto.FLOAT))
    double = graph.Cast(graph.Add(x, 1.0), to=TensorProto.DOUBLE)
    ratio = graph.Div(graph.Mul(double, double), graph.Cast(y, to=TensorProto.DOUBLE))
    y = graph.Add(y, graph.Cast(graph.Cast(ratio, to=TensorProto.FLOAT16), to=TensorProto.FLOAT))

    def expected(inputs):
        x, divisor = inputs.astype(np.float64), (inputs * 64 + 1).astype(int)
        y = np.sin(x) / np.sqrt(np.exp(x) + x) + sum(divmod(900, divisor) + divmod(700, divisor))
        return y + ((x + 1) ** 2 / y).astype(np.float16)

    return Case(graph.model(y, [1, 40]), (40,), expected, threshold=0)


SEGMENTER, GENERAL = segmenter((16, 24), c=12), general_operators()


@pytest.fixture(scope="module")
def bundle_of(tmp_path_factory):
    @cache
    def build(target, precision=None, general=False):
        case = GENERAL if general else SEGMENTER
        return case.compile(tmp_path_factory.mktemp(target), target, precision)

    return build


def library_of(bundle):
    return ELFFile(io.BytesIO(bundle.read("model.so")))


def dynamic_of(bundle):
    return next(library_of(bundle).iter_segments("PT_DYNAMIC"))


def symbols_of(bundle, imported):
    symbols = dynamic_of(bundle).iter_symbols()
    return {s.name for s in symbols if s.name and (s["st_shndx"] == "SHN_UNDEF") == imported}


def build_caller(bundle, folder):
    """The command that loads libraries under QEMU: on ARM, with glibc's own loader."""
    target = bundle.manifest.target
    flags = "-I", libinfo.find_include_path(), "-I", libinfo.find_dlpack_include_path()
    flags += "-I", str(bundle.folder), str(HERE / "module_caller.c"), "-o", "caller"
    emulator = [target.emulator.program, "-cpu", target.emulator.cpu]
    if target.architecture == "hexagon":
        zig(*c_compiler(target), "-static", *flags, str(HERE / "dsp_loader.c"), folder=folder)
        return [*emulator, "caller"]
    system, root = GLIBC[target.architecture]
    zig("cc", "-target", system, "-Os", "-s", "-rdynamic", *flags, "-ldl", folder=folder)
    # The names that Android's library asks for. The caller itself has the one function of TVM's.
    for name, ours in ("c", "libc.so.6"), ("m", "libm.so.6"), ("tvm_ffi", "libdl.so.2"):
        (folder / f"lib{name}.so").symlink_to(root / "lib" / ours)
    return [*emulator, "-L", root, "-E", f"LD_LIBRARY_PATH={folder}:{root}/lib", "caller"]


def call_module(bundle, command, folder, function, device, dtype, tensor):
    """The output, which must be the same at two addresses and for both kinds of argument."""
    copies = [shutil.copy(bundle.folder / "model.so", folder / name) for name in ("a.so", "b.so")]
    bits = 8 * np.dtype(dtype).itemsize
    done = subprocess.run(
        [*command, f"__tvm_ffi_{function}", str(device), str(bits), *copies],
        input=tensor.tobytes(),
        capture_output=True,
        cwd=folder,
    )
    assert done.returncode == 0, done.stderr
    for error, start in zip(done.stderr.decode().splitlines(), ERRORS, strict=True):
        assert error.startswith(start)
    first, *others = np.frombuffer(done.stdout, dtype).reshape(4, *tensor.shape)
    np.testing.assert_array_equal(others, [first] * 3)
    return first


@pytest.mark.parametrize(
    ("target", "precision"),
    [
        *((name, None) for name in DSP_VERSIONS),
        ("hexagon", "f32"),
        ("android", None),
        ("cortex-a7", None),
    ],
)
def test_the_module_segments_at_any_address(target, precision, bundle_of, tmp_path):
    bundle, tensor = bundle_of(target, precision), SEGMENTER.inputs(1)
    caller = bundle, build_caller(bundle, tmp_path), tmp_path
    expected, precision = SEGMENTER.scores(tensor), bundle.manifest.precision
    allowed = SHARES[precision] * np.abs(expected).max()
    for device in (CPU, HEXAGON) if target in DSP_VERSIONS else (CPU,):
        scores = call_module(*caller, "scores", device, np.float32, tensor)
        np.testing.assert_allclose(scores, expected, rtol=0, atol=allowed)
        SEGMENTER.check_masks(call_module(*caller, "run", device, bool, tensor), tensor, precision)


@pytest.mark.parametrize("target", ["hexagon-v66", "hexagon-v73", "android", "cortex-a7"])
def test_general_operators_import_only_mathematics(target, bundle_of, tmp_path):
    bundle, tensor = bundle_of(target, general=True), GENERAL.inputs(1)
    command = build_caller(bundle, tmp_path)
    output = call_module(bundle, command, tmp_path, "run", CPU, np.float32, tensor)
    np.testing.assert_allclose(output, GENERAL.scores(tensor), rtol=1e-5)
    more = symbols_of(bundle, imported=True) - symbols_of(bundle_of(target, None), imported=True)
    assert more <= {"sinf", "memcpy", "memmove", "memset"}


@pytest.mark.parametrize("target", DSP_VERSIONS)
def test_the_dsp_gets_a_library_shaped_like_the_sdks(target, bundle_of):
    bundle = bundle_of(target, None)
    library = library_of(bundle)
    assert library["e_flags"] == DSP_VERSIONS[target]
    segments = [(s["p_flags"], s["p_align"]) for s in library.iter_segments("PT_LOAD")]
    assert segments == [(0b101, 4096), (0b110, 4096)]
    tags = {tag["d_tag"]: tag["d_val"] for tag in dynamic_of(bundle).iter_tags()}
    assert tags[0x70000001] == 3  # DT_HEXAGON_VER
    assert "DT_GNU_HASH" not in tags


@pytest.mark.parametrize(
    ("target", "needed", "page"),
    [
        ("android", ["libtvm_ffi.so", "libm.so", "libc.so"], 16384),
        ("cortex-a7", ["libm.so.6", "libc.so.6"], 65536),
        ("hexagon", [], 4096),
        ("x86", ["libm.so.6", "libc.so.6"], 4096),
    ],
)
def test_a_library_names_its_needs_and_exports_only_its_entries(target, needed, page, bundle_of):
    bundle = bundle_of(target, None)
    library, dynamic = library_of(bundle), dynamic_of(bundle)
    assert [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")] == needed
    assert {segment["p_align"] for segment in library.iter_segments("PT_LOAD")} == {page}
    assert [segment["p_flags"] for segment in library.iter_segments("PT_GNU_STACK")] == [0b110]
    assert not [*library.iter_segments("PT_TLS"), *dynamic.iter_tags("DT_TEXTREL")]
    for name in symbols_of(bundle, imported=False):
        assert name.startswith(("tvmseg_", "__tvm_ffi_"))
    assert b"__truncsfhf2" not in bundle.read("libmodel.a")


def test_a_program_without_tvm_can_bind_every_symbol_at_once(small_bundle):
    script = "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).__tvm_ffi_run(0, 0, 0, 0) + 1)"
    subprocess.run([sys.executable, "-c", script, small_bundle.folder / "model.so"], check=True)


def test_android_code_leaves_the_shadow_call_stack_alone(bundle_of, tmp_path):
    bundle = bundle_of("android", None)
    (tmp_path / "x18.c").write_text("""
        #include "model.h"
        _Alignas(TVMSEG_WORKSPACE_ALIGNMENT) char workspace[TVMSEG_WORKSPACE_BYTES];
        float grid[TVMSEG_INPUT_ELEMENTS], scores[TVMSEG_INPUT_ELEMENTS];
        int main(void) {
          long after;
          __asm__ volatile("mov x18, 12345" ::: "x18", "memory");
          int status = tvmseg_scores(grid, scores, workspace);
          __asm__ volatile("mov %0, x18" : "=r"(after) :: "memory");
          return status || after != 12345;
        }
    """)
    files = "-I", str(bundle.folder), "x18.c", str(bundle.folder / "libmodel.a"), "-o", "x18"
    zig(*c_compiler(bundle.manifest.target), "-static", *files, folder=tmp_path)
    assert subprocess.run(["qemu-aarch64", tmp_path / "x18"]).returncode == 0
