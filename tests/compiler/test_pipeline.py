"""The plugin as a TVM user meets it."""

import re
from pathlib import Path

import numpy as np
import pytest
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

from tvmseg.compiler.pipeline import tvm_target


def run(module, pipeline, *inputs):
    executable = tvm.compile(module, tvm_target("host"), relax_pipeline=pipeline)
    machine = relax.VirtualMachine(executable, tvm.cpu())
    return machine["main"](*map(tvm.runtime.tensor, inputs)).numpy()


@pytest.mark.parametrize(("precision", "margin"), [("f32", 1e-5), ("int8", 5e-3)])
def test_the_registered_pipeline_builds_an_imported_model(precision, margin, small):
    pipeline = relax.get_pipeline("tvmseg", target="host", precision=precision)
    assert "inverse_threshold" in pipeline(from_onnx(small.model))
    tensor = small.inputs(1)
    scores = small.scores(tensor)
    clear = np.abs(scores - small.threshold) > margin
    mask = run(from_onnx(small.model), pipeline, tensor)
    np.testing.assert_array_equal(mask[clear], (scores > small.threshold)[clear])


def test_the_lines_in_the_docs_run(small, small_file, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/compiler.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(code.splitlines()) <= 10
    monkeypatch.chdir(small_file.parent)
    names = {"grid": small.inputs(1)[0]}
    exec(code, names)
    small.check_masks(names["mask"].numpy(), small.inputs(1))


@pytest.mark.parametrize("batch", [5, "symbolic"])
def test_it_takes_a_module_that_never_was_onnx(batch):
    random = np.random.default_rng(0)
    weight = random.standard_normal((12, 20), np.float32)
    rows = tvm.tirx.Var("rows", "int64") if batch == "symbolic" else batch
    x, y = (relax.Var(n, relax.TensorType([rows, width])) for n, width in (("x", 12), ("y", 20)))
    builder = relax.BlockBuilder()
    with builder.function("main", [x, y]):
        with builder.dataflow():
            hidden = builder.emit(relax.op.nn.relu(relax.op.matmul(x, relax.const(weight))))
            result = builder.emit_output(relax.op.multiply(hidden, y))
        builder.emit_func_output(result)
    left, right = (random.standard_normal((5, width), np.float32) for width in (12, 20))
    actual = run(builder.get(), "tvmseg", left, right)
    np.testing.assert_allclose(actual, np.maximum(left @ weight, 0) * right, atol=1e-5)
