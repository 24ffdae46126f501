"""model.so without tvmseg: the examples, and the runtime library that the C++ one links.

They share a file, and so a process, because each architecture's library takes over a minute.
"""

import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from graphs import Case, Graph, segmenter

import tvmseg
from tvmseg.errors import TvmsegError
from tvmseg.runtime import tvm_library
from tvmseg.runtime.tvm_library import TvmRuntime, tvm_runtime
from tvmseg.toolchain import zig

EXAMPLES = Path(__file__).parents[2] / "examples/tvm"
EMULATORS = {
    "host": [],
    "arm": ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a53"],
    "cortex-a7": ["qemu-arm", "-L", "/usr/arm-linux-gnueabihf", "-cpu", "cortex-a7"],
}
# An import of a name that is None in sys.modules fails, as if it were not installed.
WITHOUT = """
import runpy, sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""

every_board = pytest.mark.parametrize("target", EMULATORS)
every_script = pytest.mark.parametrize(
    ("script", "absent"), [("with_tvm.py", "tvmseg torch"), ("with_ffi.py", "tvmseg torch tvm")]
)


def run(*command, folder=None):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def assert_error(done, *words):
    assert done.returncode == 1, done.stderr
    assert all(word in done.stderr for word in words), done.stderr


@dataclass
class Program:
    target: str
    bundle: Path
    runtime: TvmRuntime
    path: Path

    def __call__(self, grid, bundle=None):
        source, result = self.path.with_name("grid.f32"), self.path.with_name("result")
        grid.tofile(source)
        result.unlink(missing_ok=True)
        done = run(*EMULATORS[self.target], self.path, bundle or self.bundle, source, result)
        return done, result


def build(target, bundle, folder):
    """The commands at the top of segment.cc: the system's g++ here, and Zig for the boards."""
    runtime = tvm_runtime(target, folder / "ffi")
    arguments = (
        *("-std=c++17", str(EXAMPLES / "segment.cc"), f"-I{bundle}", "-Iffi/include"),
        *("-o", "segment", "-Lffi/lib", "-ltvm_ffi", "-Wl,-rpath,$ORIGIN/ffi/lib"),
    )
    if target == "host":
        subprocess.run(["g++", *arguments], cwd=folder, check=True)
    else:
        # With the library's own -Os and -s, Zig uses the same build of libc++ again.
        zig("c++", "-target", runtime.zig_target, "-Os", "-s", *arguments, folder=folder)
    return Program(target, bundle, runtime, folder / "segment")


@pytest.fixture(scope="module")
def programs(small_file, tmp_path_factory):
    @cache
    def program(target):
        folder = tmp_path_factory.mktemp(target)
        bundle = tvmseg.compile(small_file, target, out=folder / "bundle")
        return build(target, bundle.folder, folder)

    return program


@every_script
def test_python_needs_nothing_of_ours(script, absent, small, small_bundle, tmp_path):
    grid = small.inputs(1)
    np.save(tmp_path / "grid.npy", np.asfortranarray(grid[0], np.float64))
    arguments = EXAMPLES / script, ".", tmp_path / "grid.npy", tmp_path / "mask.npy"
    done = run(sys.executable, "-c", WITHOUT, absent, *arguments, folder=small_bundle)
    assert done.returncode == 0, done.stderr
    small.check_masks(np.load(tmp_path / "mask.npy"), grid)


@every_script
def test_python_refuses_a_cut_library(script, absent, small_bundle, tmp_path):
    folder = shutil.copytree(small_bundle.folder, tmp_path / "bundle")
    (folder / "model.so").write_bytes(small_bundle.read("model.so")[:20_000])
    done = run(
        sys.executable, "-c", WITHOUT, absent, EXAMPLES / script, folder, "in.npy", "out.npy"
    )
    assert_error(done, "the bundle is damaged")


@every_board
def test_cpp_matches_the_reference(target, programs, small):
    grid = small.inputs(1)
    done, result = programs(target)(grid)
    assert done.returncode == 0, done.stderr
    small.check_masks(np.fromfile(result, bool), grid)


def test_cpp_takes_its_shapes_and_type_from_the_header(tmp_path):
    graph, weight = Graph((1, 5)), np.arange(15.0).reshape(5, 3) / 20
    model = graph.model(graph.Sin(graph.MatMul(graph.input, weight)), [1, 3])
    case = Case(model, (5,), lambda x: np.sin(x @ weight), 0)
    # Sin calls libm, which a program built by Zig does not load for itself.
    program = build("cortex-a7", case.compile(tmp_path, "cortex-a7").folder, tmp_path)
    done, result = program(case.inputs(1))
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.fromfile(result, "f4"), case.scores(case.inputs(1))[0], 1e-5)


@every_board
def test_cpp_catches_an_error_of_the_model(target, programs, small):
    done, result = programs(target)(small.inputs(1) * np.float32("nan"))
    assert_error(done, "ValueError", "NaN")
    assert not result.exists()


@every_board
def test_cpp_catches_an_error_of_the_loader(target, programs, small, tmp_path):
    done, _ = programs(target)(small.inputs(1), tmp_path)
    assert_error(done, "model.so", "No such file")


@pytest.mark.parametrize("extra", [-1, 1])
def test_cpp_refuses_a_file_of_the_wrong_size(extra, programs):
    done, _ = programs("host")(np.zeros(48 * 64 + extra, np.float32))
    assert_error(done, "3072 float32")


def test_a_wrong_shape_is_an_error_on_armv7(programs, small, tmp_path):
    other = segmenter((64, 48), c=8).compile(tmp_path, "cortex-a7")
    done, _ = programs("cortex-a7")(small.inputs(1), other.folder)
    assert_error(done, "ValueError", "(1, 64, 48)")


def test_a_bundle_for_a_newer_processor_says_what_this_one_lacks(programs, small, tmp_path):
    newer = small.compile(tmp_path, "cortex-a76")
    done, _ = programs("arm")(small.inputs(1), newer.folder)
    assert_error(done, "lacks", "asimddp")


@every_board
def test_the_library_needs_only_an_old_glibc_and_keeps_its_cpp_runtime_private(target, programs):
    library = programs(target).runtime.library
    listing = run("readelf", "--wide", "--dynamic", "--dyn-syms", library).stdout
    needed = re.findall(r"Shared library: \[(\w+)", listing)
    assert {"libc", "libm"} <= set(needed)
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "ld"}
    assert max(map(int, re.findall(r"@GLIBC_2\.(\d+)", listing))) <= 28
    exported = re.findall(r"(?:GLOBAL|WEAK) +DEFAULT +\d+ (\S+)", listing)
    assert "TVMFFIFunctionCall" in exported
    assert all(name.startswith(("TVMFFI", "_ZN3tvm3ffi9ModuleObj")) for name in exported)


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """An empty cache, and a quick stand-in for Zig. Lists the Zig targets that were built."""
    built = []

    def compiler(*arguments, folder):
        built.append(arguments[2])
        time.sleep(0.2)
        (folder / arguments[-1]).write_text(arguments[2])

    monkeypatch.setenv("TVMSEG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tvm_library, "zig", compiler)
    monkeypatch.chdir(tmp_path)
    return built


def test_the_folder_holds_library_headers_and_licence(builds):
    runtime = tvm_runtime("arm")
    assert runtime.folder == Path("build/tvm-runtime-arm")
    assert runtime.library_bytes == (runtime.folder / "lib/libtvm_ffi.so").stat().st_size
    assert (runtime.folder / "include/dlpack/dlpack.h").is_file()
    for name in ("LICENSE", "NOTICE"):
        assert "Apache" in (runtime.folder / "licenses/tvm-ffi" / name).read_text()


def test_each_architecture_is_built_once_even_by_runs_at_the_same_time(builds):
    with ThreadPoolExecutor() as pool:
        list(pool.map(tvm_runtime, ["arm", "cortex-a76", "arm", "cortex-a7"]))
    assert sorted(builds) == ["aarch64-linux-gnu.2.28", "arm-linux-gnueabihf.2.28"]


def test_an_interrupted_build_leaves_nothing_and_can_be_repeated(builds, monkeypatch):
    def interrupted(*arguments, folder):
        (folder / arguments[-1]).write_text("half")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tvm_library, "zig", interrupted)
        tvm_runtime("arm", "out")
    assert [path.name for path in Path().iterdir()] == ["cache"]
    assert tvm_runtime("arm", "out").library.read_text() == "aarch64-linux-gnu.2.28"


def test_our_own_files_are_replaced_and_others_are_kept(builds):
    Path("out/lib").mkdir(parents=True)
    Path("out/lib/libmine.so").write_text("mine")
    tvm_runtime("arm", "out")
    assert tvm_runtime("x86", "out").library.read_text() == "x86_64-linux-gnu.2.28"
    assert Path("out/lib/libmine.so").read_text() == "mine"


@pytest.mark.parametrize("name", ["out", "out/lib/libtvm_ffi.so", "out/include/dlpack/dlpack.h"])
def test_a_users_file_in_the_way_is_refused_before_building(name, builds):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("mine")
    with pytest.raises(TvmsegError, match="choose another"):
        tvm_runtime("arm", "out")
    assert Path(name).read_text() == "mine"
    assert not builds


@pytest.mark.parametrize("target", ["hexagon", "android"])
def test_other_systems_are_pointed_to_the_static_library(target, builds):
    with pytest.raises(TvmsegError, match=rf"{target}.*; link the bundle's libmodel\.a"):
        tvm_runtime(target)
    assert not Path("build").exists()
