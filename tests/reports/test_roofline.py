"""Nothing here asserts a time: only the arithmetic, and where the samples fall."""

import re

import pytest
from tvm import tirx

import tvmseg
from tvmseg.compiler.machine import Machine
from tvmseg.reports import race
from tvmseg.reports.roofline.limits import Peaks, against
from tvmseg.reports.roofline.peaks import multiply_loop
from tvmseg.reports.roofline.sampling import time_shares
from tvmseg.reports.roofline.work import Work, kernel_work
from tvmseg.runtime.build_log import KernelCost


def test_the_slower_of_the_two_peaks_binds():
    peaks = Peaks({"float32": 100, "int8": 400}, bytes_per_us=10, working_set_bytes=1)
    floats, small = (against(peaks, Work("k", kind, 800, 50), 10) for kind in ("float32", "int8"))
    assert (floats.bound_by, floats.limit_us, floats.share_of_limit) == ("multiplies", 8, 0.8)
    assert (small.bound_by, small.limit_us, small.share_of_limit) == ("bytes", 5, 0.5)


def test_work_follows_the_active_units_the_batch_and_repeated_kernels():
    sizes = {"input_bytes": 1, "constant_bytes": 400, "output_bytes": 2, "scratch_bytes": 9}
    layer = KernelCost(name="dense_sparse", multiplies=100, general=False, **sizes)
    assert kernel_work([layer] * 2, 1, [0.5, 0.25]) == [Work(layer.name, "float32", 75, 306)]
    assert kernel_work([layer], 10, [0.5]) == [Work(layer.name, "float32", 500, 430)]
    assert kernel_work([layer], 1, []) == [Work(layer.name, "float32", 100, 403)]


@pytest.mark.parametrize(
    ("target", "operands", "instruction", "multiplies"),
    [
        ("x86", "float32", "vfmadd.*ymm", 8),
        ("x86", "int16", "vpmaddwd.*ymm", 16),
        ("x86", "int8", "vpmaddubsw.*ymm", 32),
        ("x86-avx512", "int16", "vpmaddwd.*zmm", 32),
        ("x86-avx512", "int8", "vpmaddubsw.*zmm", 64),
        ("arm", "float32", "fmla", 4),
        ("arm", "int16", "smull", 4),
        ("arm", "int8", "smull", 8),
        ("cortex-a76", "int8", "sdot", 16),
    ],
)
def test_a_peaks_loop_has_the_multiplies_that_it_claims(target, operands, instruction, multiplies):
    machine = Machine.of(target)
    function, claimed = multiply_loop(machine.target, operands)
    assembly = tirx.build(function, machine.tvm_target()).inspect_source("asm")
    chains = machine.target.vector_registers * 3 // 4
    assert claimed == chains * multiplies
    # LLVM may unroll the loop, but must not merge its chains.
    assert len(re.findall(rf"^\s*{instruction}", assembly, re.M)) / chains in range(1, 10)


def test_samples_fall_only_in_the_kernels_that_run(small, small_bundle):
    shares = time_shares(small_bundle, tvmseg.load(small_bundle).scores, small.inputs())
    assert shares["tvmseg_forward"] > 0
    assert not [name for name in shares if "threshold" in name]


def test_bench_divides_the_median_among_the_kernels(small_bundle, monkeypatch):
    monkeypatch.setattr(race, "TURN_NANOSECONDS", 0)
    report = tvmseg.bench(small_bundle)
    kernels = report.roofline.kernels
    assert {k.name for k in kernels} == {k.name for k in small_bundle.build_log.kernels}
    assert all(k.time_us > 0 and k.limit_us > 0 for k in kernels if k.multiplies)
    assert 0 < report.roofline.other_us < report.timing.median_us
