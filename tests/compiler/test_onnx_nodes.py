"""ONNX's own node tests, compiled and executed. ALL_ONNX_NODES=1 runs all, not just a sample."""

import copy
import os
import random
import warnings
from importlib import import_module

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node as node_tests

import tvmseg
from tvmseg.compiler.importer import import_onnx
from tvmseg.onnx_file import read_model

# The modules that register the tests when they are imported, and so the operators' names.
MODULES = """
    matmul gemm einsum add sub mul div neg relu sigmoid tanh exp erf gelu softmax
    layernormalization batch_normalization greater greater_or_equal less less_or_equal where
    transpose reshape flatten squeeze unsqueeze identity gather gatherelements gathernd
    scatterelements scatternd slice split concat pad compress expand tile
"""
# ONNX tests Einsum, and these corners of the others, only on other types.
RETYPED = """
    einsum_batch_diagonal einsum_batch_matmul einsum_inner_prod einsum_sum einsum_transpose
    edge_pad reflect_pad wrap_pad negative_pad_axes constant_pad_negative_pads
    gathernd_example_int32_batch_dim1
"""
SAMPLE = 20
REFUSED = {
    # ONNX allows int32 axes, but its own shape inference does not.
    "negative_pad_axes_as_float32": "Pad.* axes",
    **dict.fromkeys(
        ("batchnorm_epsilon_training_mode", "batchnorm_example_training_mode"),
        "BatchNormalization .* training mode",
    ),
    **dict.fromkeys(("constant_pad_to_empty", "slice_start_out_of_bounds"), "output 'y' is empty"),
    **dict.fromkeys(
        (
            *("gemm_linear_empty_batch_bias", "gemm_linear_empty_batch_no_bias"),
            *("gemm_linear_empty_features_bias", "gemm_linear_empty_features_no_bias"),
            *("split_zero_size_splits_opset13", "split_zero_size_splits_opset18"),
            "reshape_allowzero_reordered",
        ),
        "input .* is empty",
    ),
}
"""The tests with a float32 input that are refused, and what the message says. No other may be."""


def collect():
    with warnings.catch_warnings(action="ignore"):
        for module in MODULES.split():
            import_module(f"{node_tests.__name__}.{module}")
    operators = MODULES.replace("_", "").split()
    # An "expanded" test is the same one again, spelled with other operators.
    return {
        case.name.removeprefix("test_"): case
        for case in node_tests._NodeTestCases
        if "_expanded" not in case.name and case.model.graph.node[0].op_type.lower() in operators
    }


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def in_float32(case):
    """The same test with its data as float32."""
    case = copy.deepcopy(case)
    graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
    old = graph.input[0].type.tensor_type.elem_type
    for declared, values in ((graph.input, inputs), (graph.output, outputs)):
        for number, value in enumerate(declared):
            if value.type.tensor_type.elem_type == old and value.name not in ("pads", "axes"):
                value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
                values[number] = np.asarray(as_array(values[number]), np.float32)
    return case


def float_input(case):
    """The number of the first input that is a float32 tensor."""
    kinds = [value.type.tensor_type.elem_type for value in case.model.graph.input]
    return kinds.index(onnx.TensorProto.FLOAT) if onnx.TensorProto.FLOAT in kinds else None


def with_one_input(case):
    """The model with constants for its other inputs, and the value of the one that is left."""
    model, chosen = onnx.load_from_string(case.model.SerializeToString()), float_input(case) or 0
    values = list(map(as_array, case.data_sets[0][0]))
    for number in reversed(range(len(values))):
        if number != chosen:
            name = model.graph.input.pop(number).name
            model.graph.initializer.append(
                numpy_helper.from_array(np.asarray(values[number]), name)
            )
    model.ir_version = max(model.ir_version, 4)  # Before it, each constant had to be an input too.
    return model, values[chosen]


def execute(case, folder):
    model, tensor = with_one_input(case)
    onnx.save(model, folder / "model.onnx")
    bundle = tvmseg.compile(folder / "model.onnx", out=folder / "bundle")
    results = tvmseg.load(bundle).outputs(tensor)
    for result, expected in zip(results, map(as_array, case.data_sets[0][1]), strict=True):
        # The tests' own 1e-7 is below the rounding of sums that nearly cancel.
        np.testing.assert_allclose(result, expected, case.rtol, max(case.atol, 1e-6), strict=True)


CASES = collect()
CASES |= {f"{name}_as_float32": in_float32(CASES[name]) for name in RETYPED.split()}
OTHER_TYPES = sorted(name for name, case in CASES.items() if float_input(case) is None)
COMPILED = sorted(set(CASES) - {*OTHER_TYPES, *REFUSED})
CHOSEN = COMPILED if os.environ.get("ALL_ONNX_NODES") else random.Random(0).sample(COMPILED, SAMPLE)


def test_every_operator_has_a_test_that_must_pass():
    operators = {CASES[name].model.graph.node[0].op_type.lower() for name in COMPILED}
    assert operators == set(MODULES.replace("_", "").split())


def test_none_outside_the_sample_is_refused_either(tmp_path):
    for name in COMPILED:
        onnx.save(with_one_input(CASES[name])[0], tmp_path / f"{name}.onnx")
        import_onnx(read_model(tmp_path / f"{name}.onnx"))


@pytest.mark.parametrize("name", CHOSEN)
def test_a_node_test_passes(name, tmp_path):
    execute(CASES[name], tmp_path)


@pytest.mark.parametrize("name", [*REFUSED, *OTHER_TYPES])
def test_a_node_test_is_refused_by_name(name, tmp_path):
    with pytest.raises(tvmseg.TvmsegError, match=REFUSED.get(name, "does not take float32")):
        execute(CASES[name], tmp_path)
