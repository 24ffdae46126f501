"""Other people's exports: the same kernels as our own, and ONNX Runtime's results."""

import os
from dataclasses import replace
from math import prod

import numpy as np
import onnx
import pytest
import spellings
import tvm
from graphs import dct, dst, lopsided
from hypothesis import assume, event, given, settings
from hypothesis import strategies as st
from spellings import Spelling, export, network, one_change_each

import tvmseg
from tvmseg.compiler.functions import bindings
from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.ops import Op, Select, operator_name
from tvmseg.compiler.pipeline import analysis_passes, machine_passes
from tvmseg.onnx_file import read_model
from tvmseg.reports.onnx_session import open_session
from tvmseg.runtime.devices import open_model

DRAWS = int(os.environ.get("TVMSEG_TEST_DRAWS", "6"))
GRID = network((24, 40), c=30)
# PyTorch fails to export these, or writes what ONNX Runtime refuses.
TRACER_FAILS = Spelling(gather="boolean"), Spelling(scatter="boolean")
DYNAMO_FAILS = (
    Spelling(gather="masked_select"),
    Spelling(scatter="boolean"),
    Spelling(scatter="flat_boolean"),
)
# Its own opset is 18, and it takes a second for each export.
DYNAMO = [
    replace(each, dynamo=True)
    for each in one_change_each()
    if each not in DYNAMO_FAILS and each.opset in (13, 18) and each.scaling == "none"
    if each.ending == "greater"
]
AFTER_THE_KERNELS = {"bytes": ["relax.astype"], "both": ["relax.greater"]}


def steps(path):
    """What is left to run, with its multiplies, before the constants are packed."""
    passes = [*analysis_passes(), *machine_passes(Machine.of("x86"), guard=False)]
    names = [each.info.name for each in passes]
    module = tvm.transform.Sequential(passes[: names.index("SkipColumns")])(
        import_onnx(read_model(path))
    )
    calls = [
        (b.value, Op.match(b.value)) for b in bindings(module["main"]) if operator_name(b.value)
    ]
    return [
        (op.name, op.multiplies, prod(op.out_shape)) if op else operator_name(call)
        for call, op in calls
        if not (isinstance(op, Select) and op.is_reshape)
    ]


@pytest.fixture(scope="module")
def plain_steps(tmp_path_factory):
    return steps(export(GRID, Spelling(), tmp_path_factory.mktemp("plain") / "model.onnx"))


@pytest.mark.parametrize(
    "spelling", [each for each in one_change_each() if each not in TRACER_FAILS] + DYNAMO, ids=str
)
def test_every_spelling_is_left_with_the_same_work(spelling, plain_steps, tmp_path):
    assert all(isinstance(step, tuple) for step in plain_steps)
    found = steps(export(GRID, spelling, tmp_path / "model.onnx"))
    assert found == plain_steps + AFTER_THE_KERNELS.get(spelling.ending, [])


def in_float32(length):
    """The DCT as PyTorch users compute it, with the phases rounded."""
    k, n = np.indices((length, length), np.float32)
    waves = np.cos(np.float32(np.pi) * k * (n + np.float32(0.5)) / np.float32(length))
    return waves.astype(np.float64) * np.abs(dct(length)[:, :1] / waves[:, :1].clip(1e-9))


def test_a_basis_computed_in_float32_folds_as_deep(tmp_path):
    exact, rounded = (
        steps(export(network((256, 256), 512, basis=basis), Spelling(), tmp_path / "model.onnx"))
        for basis in (dct, in_float32)
    )
    assert rounded == exact


@pytest.mark.parametrize("form", ["slices", "pad", "cat"])
def test_the_papers_square_mask_is_pruned_to_its_square(form, tmp_path):
    net = network((32, 32), c=36, mask="square")
    sliced = steps(export(net, Spelling(gather="slices", scatter=form), tmp_path / "model.onnx"))
    assert sliced == steps(export(net, Spelling(), tmp_path / "model.onnx"))
    assert sum(step[1] for step in sliced) < 2 * 6 * 32 * (32 + 6) / 2 + 2 * 36 * 36


LENGTHS = st.sampled_from([1, 2, 3, 5, 7, 8, 12, 17, 24, 31, 32, 40, 63, 64, 66, 130, 257, 600])
SHAPES = st.lists(LENGTHS, min_size=1, max_size=4).filter(lambda shape: 1 < prod(shape) <= 20_000)
SPELLINGS = st.builds(
    Spelling,
    transform=st.sampled_from(list(spellings.TRANSFORMS)),
    gather=st.sampled_from(list(spellings.GATHERS)),
    scatter=st.sampled_from(list(spellings.SCATTERS)),
    scaling=st.sampled_from(spellings.SCALINGS),
    ending=st.sampled_from(list(spellings.ENDINGS)),
    dynamo=st.sampled_from([False, False, True]),
    opset=st.integers(13, 20),
    symbolic_batch=st.booleans(),
    external_data=st.booleans(),
)


@st.composite
def networks(draw):
    shape = draw(SHAPES)
    sizes = st.integers(1, min(prod(shape), 300)) | st.just(min(prod(shape), 600))
    return network(
        shape,
        draw(sizes),
        c_out=draw(st.none() | sizes),
        hidden=draw(st.none() | st.lists(st.integers(1, 200), max_size=3)),
        mask=draw(st.sampled_from(["ragged", "square", "scattered"])),
        basis=draw(st.sampled_from([dct, dst, lopsided, in_float32])),
        channels=draw(st.sampled_from([None, None, *[0, len(shape) - 1] * (len(shape) > 1)])),
        seed=draw(st.integers(0, 1000)),
    )


@pytest.mark.parametrize("precision", ["f32", "int8"])
@settings(max_examples=DRAWS)
@given(
    net=networks(),
    spelling=SPELLINGS,
    target=st.sampled_from([target.name for target in tvmseg.targets() if target.emulator]),
)
def test_any_export_on_any_target_matches_onnx_runtime(
    net, spelling, target, precision, tmp_path_factory
):
    folder = tmp_path_factory.mktemp("draw")
    inputs = np.random.default_rng(0).random((3, 1, *net.shape), np.float32)
    try:
        session = open_session(onnx.load(export(net, spelling, folder / "model.onnx")))
        expected = [
            np.stack(each)
            for each in zip(*(session.run(None, {"x": x}) for x in inputs), strict=True)
        ]
    except Exception:
        assume(False)
    bundle = tvmseg.compile(folder / "model.onnx", target, precision, folder / "bundle")
    with open_model(bundle) as model:
        results = model(inputs)
    event(f"rank {len(net.shape)}")
    event(target)
    scores = net.scores(inputs[:, 0])[:, None]
    allowed = {"f32": 1e-4, "int8": 5e-2}[precision] * np.abs(scores).max()
    for ours, theirs in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert ours.dtype == theirs.dtype
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=allowed)
        else:
            clear = np.abs(scores - net.threshold) > allowed
            np.testing.assert_array_equal(ours[clear], theirs[clear])
