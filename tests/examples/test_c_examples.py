"""model.h and libmodel.a, as a C programmer meets them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import segmenter

import tvmseg
from tvmseg import TvmsegError
from tvmseg.target import BUILT_IN
from tvmseg.toolchain import c_compiler, zig

EXAMPLES = Path(__file__).parents[2] / "examples/c"
STRICT = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"


@pytest.fixture(scope="module")
def tiny():
    return segmenter((24, 40), c=20, seed=3)


@pytest.fixture(scope="module")
def program_for(tiny, tmp_path_factory):
    programs = {}

    def build(target):
        if target not in programs:
            bundle = tiny.compile(tmp_path_factory.mktemp("c"), target)
            shutil.copy(EXAMPLES / "segment.c", bundle.folder)
            files = "segment.c", "libmodel.a", "-o", "segment"
            zig(*c_compiler(bundle.manifest.target), *STRICT, *files, folder=bundle.folder)
            programs[target] = bundle, bundle.folder / "segment"
        return programs[target]

    return build


def execute(command, *tensors):
    return subprocess.run(command, input=b"".join(map(bytes, tensors)), capture_output=True)


def cc(*arguments, folder, compiler="gcc"):
    return subprocess.run([compiler, *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("target", tvmseg.targets(), ids=lambda target: target.name)
def test_the_example_runs_on_every_target(target, program_for, tiny):
    bundle, program = program_for(target.name)
    emulator = [target.emulator.program, "-cpu", target.emulator.cpu] if target.emulator else []
    done = execute([*emulator, program], tiny.inputs())
    if not emulator and target.missing_here:
        assert (done.returncode, done.stdout) == (1, b"")
        assert all(flag in done.stderr.decode() for flag in target.missing_here)
    else:
        assert done.returncode == 0, done.stderr
        tiny.check_masks(np.frombuffer(done.stdout, bool), tiny.inputs(), bundle.manifest.precision)


@pytest.mark.parametrize(
    ("target", "emulator", "cpu", "lacking"),
    [
        ("cortex-a76", "qemu-aarch64", "cortex-a53", "asimddp (dotprod), asimdhp (fullfp16), asi"),
        ("cortex-a7", "qemu-arm", "cortex-a8", "vfpv4 (vfp4), idiva (hwdiv-arm);"),
        ("cortex-a7", "qemu-arm", "arm1176", "neon, vfpv4"),
        ("x86", "qemu-x86_64", "max,-avx2", "avx2;"),
        ("x86", "qemu-x86_64", "max,-xsave", "avx, fma, f16c, avx2;"),
        ("x86", "qemu-x86_64", "qemu64", "ssse3, popcnt"),
        ("x86-avx512", "qemu-x86_64", "max", "avx512f, avx512dq"),
    ],
)
def test_a_lesser_processor_gets_a_message(target, emulator, cpu, lacking, program_for, tiny):
    done = execute([emulator, "-cpu", cpu, program_for(target)[1]], tiny.inputs(1))
    assert (done.returncode, done.stdout) == (1, b"")
    assert f"compiled for {target}, and this processor lacks {lacking}" in done.stderr.decode()


@pytest.mark.parametrize(
    ("like", "old", "cpu", "flag"),
    [
        ("arm", "cortex-a53", "neoverse-v2", "sve2"),
        ("x86", "x86-64-v3", "sapphirerapids", "avx512_vnni"),
        ("cortex-a7", "cortex-a7", "cortex-a55", "crc32"),
    ],
)
def test_the_check_does_not_rely_on_a_target_files_flags(like, old, cpu, flag, tmp_path):
    lines = (BUILT_IN / f"{like}.toml").read_text().replace(f'"{old}"', f'"{cpu}"', 1).splitlines()
    (tmp_path / "new.toml").write_text("\n".join(x for x in lines if "cpu_flags" not in x))
    bundle = segmenter((8, 8), c=4).compile(tmp_path, tmp_path / "new.toml")
    assert flag in bundle.manifest.target.cpu_flags
    with pytest.raises(TvmsegError, match=f"compiled for new, and this processor lacks .*{flag}"):
        tvmseg.verify(bundle, device="qemu")


@pytest.fixture(scope="module")
def two_models(tiny, small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    for prefix, case in (("front", tiny), ("rear", small)):
        tvmseg.compile(case.save(folder), out=folder / prefix, prefix=prefix)
    return folder


def test_two_models_live_in_one_program(two_models, tiny, small):
    files = EXAMPLES / "two_models.c", "front/libmodel.a", "rear/libmodel.a"
    built = cc(*STRICT, "-I.", *files, "-o", "both", folder=two_models)
    assert (built.returncode, built.stderr) == (0, "")
    ahead, behind = tiny.inputs(1), small.inputs(1)
    masks = np.frombuffer(execute([two_models / "both"], ahead, behind).stdout, bool)
    tiny.check_masks(masks[: ahead.size], ahead)
    small.check_masks(masks[ahead.size :], behind)


def test_a_prefix_works_through_every_other_way_in(two_models, tiny):
    for device in ("local", "qemu"):
        assert tvmseg.verify(two_models / "front", device=device).passed


def test_a_prefix_may_contain_our_own(tiny, tmp_path):
    tiny.check(tvmseg.compile(tiny.save(tmp_path), out=tmp_path / "bundle", prefix="TVMSEG_a"))


def test_two_models_with_one_prefix_are_never_mistaken(program_for, small_bundle, tmp_path):
    one, other = program_for("host")[0].folder, small_bundle.folder
    (tmp_path / "both.c").write_text(f'#include "{one}/model.h"\n#include "{other}/model.h"\n')
    assert "two models have the same prefix" in cc("-c", "both.c", folder=tmp_path).stderr

    stale = cc("-I", one, EXAMPLES / "segment.c", other / "libmodel.a", folder=tmp_path)
    assert "undefined reference to `tvmseg_run_" in stale.stderr

    cc("-I", other, "-Dmain=second", "-c", EXAMPLES / "segment.c", "-o", "2.o", folder=tmp_path)
    libraries = one / "libmodel.a", other / "libmodel.a"
    apart = cc("-I", one, EXAMPLES / "segment.c", "2.o", *libraries, folder=tmp_path)
    assert "multiple definition of `tvmseg_run'" in apart.stderr


@pytest.mark.parametrize(
    "prefix", ["", "r", "2d", "a-b", "_a", "a_", "a__b", "é", "a\n", "a" * 33, 7]
)
def test_a_prefix_that_c_cannot_take_is_refused(prefix, small_file, tmp_path):
    with pytest.raises(TvmsegError, match="cannot start a C name"):
        tvmseg.compile(small_file, out=tmp_path, prefix=prefix)


def test_names_from_files_stay_text_in_the_header(tmp_path):
    names = '*/ "; int oops; /*\n#error ??/\\', "$alignment tvmseg_é%s\\"
    model = segmenter((8, 8), c=4).model
    renamed = dict(zip(("x", model.graph.output[0].name), names, strict=True))
    for node in model.graph.node:
        for links in (node.input, node.output):
            links[:] = [renamed.get(name, name) for name in links]
    model.graph.input[0].name, model.graph.output[0].name = names
    onnx.save(model, tmp_path / "model.onnx")
    target = tmp_path / 'a"\n#error.toml'
    shutil.copy(BUILT_IN / "arm.toml", target)
    tvmseg.compile(tmp_path / "model.onnx", target, out=tmp_path)
    (tmp_path / "names.c").write_text(
        '#include <stdio.h>\n#include "model.h"\nint main(void) {\n'
        '  return printf("%s|%s|%s", TVMSEG_INPUT_NAME, TVMSEG_OUTPUT_NAME, TVMSEG_TARGET) < 0;}'
    )
    for compiler, flags in (("gcc", STRICT), ("g++", ("-x", "c++", *STRICT[1:]))):
        built = cc(*flags, "names.c", folder=tmp_path, compiler=compiler)
        assert (built.returncode, built.stderr) == (0, "")
        assert execute([tmp_path / "a.out"]).stdout.decode() == "|".join((*names, target.stem))


def test_the_library_needs_no_heap_and_no_runtime(small_bundle):
    listed = cc("--undefined-only", "libmodel.a", folder=small_bundle.folder, compiler="nm")
    needed = {line.split()[1] for line in listed.stdout.splitlines() if " U " in line}
    ours = {"tvmseg_run_kernels", "tvmseg_scores_kernels"}
    assert ours <= needed <= ours | {"memcpy", "memmove", "memset", "getauxval"}
