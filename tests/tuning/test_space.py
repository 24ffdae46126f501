"""Whatever the search may choose, the compiled code is right."""

import os
from random import Random

import numpy as np
import pytest
import tvm_ffi
from graphs import dct, lopsided, segmenter
from recording import kernel_uses, record_for
from tvm import tirx

import tvmseg
from tvmseg.choices import Choices, Site
from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.ops import SITE, site_of
from tvmseg.compiler.pipeline import analysis_passes, machine_passes
from tvmseg.records.matching import Advice
from tvmseg.runtime.build_log import Use
from tvmseg.tuning.space import Evidence, knobs_of

ALL = Evidence(is_timed=True, is_real=True)

DRAWS = int(os.environ.get("TVMSEG_TEST_DRAWS", 1))
CASES = [
    ("host", "f32", (64, 200), 150, dct, {}),
    ("host", "f32", (12, 17, 24), 90, dct, {}),
    ("host", "f32", (30, 70), 40, lopsided, {"threads": 2}),
    ("host", "f16", (9, 10, 8, 16), 300, dct, {"batch": 3}),
    ("host", "int8", (128, 136), 330, dct, {"mask": "bits"}),
    ("host", "int8", (64, 96), 70, dct, {"input": "ros"}),
    ("arm", "f32", (48, 72), 100, dct, {}),
    ("cortex-a76", "int8", (64, 80), 270, dct, {}),
    ("hexagon", "int8", (64, 256), 200, dct, {}),
]


def drawn(workload, seed=0):
    random, knobs = Random(f"{workload} {seed}"), knobs_of(workload, ALL)
    return Choices(**{k.name: random.choice(k.values) for k in knobs if random.random() < 0.6})


@pytest.mark.parametrize(("target", "precision", "shape", "c", "basis", "options"), CASES)
def test_any_choices_pass_verify(
    target, precision, shape, c, basis, options, tmp_path, monkeypatch
):
    case = segmenter(shape, c, basis=basis, positive=0.1)
    for draw in range(DRAWS):

        def find(_, workload, seed=draw):
            site = Site(workload=workload, choices=drawn(workload, seed))
            return Use(site=site, source="exact", reason="drawn")

        monkeypatch.setattr(Advice, "_find", find)
        bundle = case.compile(tmp_path, target, precision, **options)
        assert any(use.site.choices.made for use in kernel_uses(bundle))
        assert tvmseg.verify(bundle).passed, bundle.build_log.tuning


def test_every_knob_changes_the_code():
    """A knob that nothing reads would only waste the search's time."""
    analysed = import_onnx(segmenter((128, 256), 600, positive=0.1).model)
    for step in analysis_passes():
        analysed = step(analysed)

    def kernels(choices):
        module = analysed
        for step in machine_passes(Machine.of("x86"), guard=False, choose=lambda _: choices):
            module = step(module)
        functions = [f for f in module.functions.values() if isinstance(f, tirx.PrimFunc)]
        return {
            site.workload: tvm_ffi.structural_hash(f.without_attr(SITE))
            for f in functions
            if (site := site_of(f))
        }

    default = kernels(Choices())
    values = {"levels": 1, "turns": False, "skips": False, "panel": 3, "registers": 32}
    values |= {"cache_kib": 4, "strip": 16, "block": 1, "tile_rows": 1, "tile_vectors": 1}
    values |= {"holds": True, "unroll": 1, "abreast": 2, "mixed": 1, "streams": 2, "prefetch": 2}
    assert {*values, "order"} == set(Choices.model_fields)
    for name, value in values.items():
        changed = {w for w, code in kernels(Choices(**{name: value})).items() if code != default[w]}
        assert any(name in [knob.name for knob in knobs_of(w, ALL)] for w in changed), name
    assert kernels(Choices(order=(1, 0))).keys() != default.keys()


def test_a_count_cannot_choose_what_only_a_cache_would_feel(small_bundle):
    for use in kernel_uses(small_bundle):
        counted, timed = (
            {k.name for k in knobs_of(use.site.workload, Evidence(t, True))} for t in (False, True)
        )
        assert timed - counted
        assert not counted & {"prefetch", "block", "cache_kib"}


def test_with_a_record_the_threads_still_change_no_bit(tmp_path):
    case, records = segmenter((256, 384), 300), tmp_path / "records"
    default = case.compile(tmp_path, tuned=False)
    for threads in (1, 2):
        fields = {"threads": threads, "model_key": str(threads)}
        record_for(default, lambda w: drawn(w) if w.is_kernel else Choices(), records, **fields)
    one, two = (case.compile(tmp_path / str(n), records=records, threads=n) for n in (1, 2))
    assert {use.source for use in kernel_uses(two)} == {"exact"}
    inputs = case.inputs()
    np.testing.assert_array_equal(*(tvmseg.load(each).scores(inputs) for each in (one, two)))
