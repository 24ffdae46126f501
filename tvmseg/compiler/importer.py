"""ONNX to Relax, in one walk over the nodes.

Every shape is known when its node is reached. So a node of constants and shapes is evaluated on
the spot, one that TVM would import opaquely or wrongly is respelled, and only the rest go to TVM's
converters.
"""

import contextlib
import io
import warnings

import onnx
import onnx.inliner
import onnx.version_converter
import tvm
from tvm import relax

from tvmseg.compiler.frontend import arithmetic, indices, movement, static
from tvmseg.compiler.frontend.builder import Builder, Lowering
from tvmseg.compiler.frontend.converters import to_relax
from tvmseg.compiler.frontend.einsum import lower_einsum
from tvmseg.compiler.frontend.node import size
from tvmseg.compiler.frontend.resize import lower_resize
from tvmseg.compiler.frontend.walk import Walk
from tvmseg.compiler.native_output import captured_warnings
from tvmseg.errors import TvmsegError, first_line
from tvmseg.onnx_file import input_spec, opset_of
from tvmseg.onnx_names import quoted

OLDEST_OPSET = 13
LOWERINGS: dict[str, Lowering] = {
    **static.LOWERINGS,
    **movement.LOWERINGS,
    **indices.LOWERINGS,
    **arithmetic.LOWERINGS,
    "Einsum": lower_einsum,
    "Resize": lower_resize,
}


def import_onnx(model: onnx.ModelProto) -> tvm.IRModule:
    """A module whose one function, `main`, is straight-line code on static shapes."""
    python_warnings = warnings.catch_warnings(action="ignore")
    with python_warnings, contextlib.redirect_stdout(io.StringIO()), captured_warnings():
        module = _import(_modernised(model))
    return relax.transform.DeadCodeElimination()(relax.transform.CanonicalizeBindings()(module))


def _modernised(model: onnx.ModelProto) -> onnx.ModelProto:
    """Without local functions or old spellings. A model that has neither is not copied."""
    opset = opset_of(model)
    try:
        if model.functions:
            model = onnx.inliner.inline_local_functions(model, convert_version=True)
        if opset < OLDEST_OPSET:
            model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
    except (
        RuntimeError,
        onnx.version_converter.ConvertError,
        onnx.checker.ValidationError,
    ) as error:
        raise TvmsegError(
            f"ONNX cannot convert the model from opset {opset} ({first_line(error)}); "
            f"export it with opset {OLDEST_OPSET} or newer, and without functions"
        ) from error
    return model


def _import(model: onnx.ModelProto) -> tvm.IRModule:
    source, blocks = input_spec(model), relax.BlockBuilder()
    argument = relax.Var("x", relax.TensorType(source.shape, source.dtype))
    walk, refusal = Walk(Builder(blocks, LOWERINGS), opset_of(model)), None
    with blocks.function("main", [argument], {"num_input": 1}):
        with blocks.dataflow():
            try:
                result = _result(model.graph, walk.graph(model.graph, {source.name: argument}))
            except TvmsegError as error:
                # TVM prints a warning when it frees a function that was left unfinished.
                result, refusal = argument, error
            output = blocks.emit_output(result)
        blocks.emit_func_output(output)
    if refusal:
        raise refusal
    return blocks.get()


def _result(graph: onnx.GraphProto, values: list) -> relax.Expr:
    for declared, value in zip(graph.output, values, strict=True):
        if isinstance(value, list) or not size(value):
            raise TvmsegError(
                f"the model's output {quoted(declared.name)} is empty or not a tensor; "
                "export it without that output"
            )
    return to_relax(values if len(values) > 1 else values[0])
