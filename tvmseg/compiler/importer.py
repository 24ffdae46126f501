"""ONNX to Relax, through TVM's importer."""

import contextlib
import gc
import io
import warnings

import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

from tvmseg.compiler.native_output import captured_warnings
from tvmseg.compiler.onnx_constants import fold_onnx_constants
from tvmseg.compiler.rewriting import bindings, has_static_shape
from tvmseg.errors import TvmsegError, first_line


def import_onnx(model: onnx.ModelProto) -> tvm.IRModule:
    """A module whose one function, `main`, is straight-line code on static shapes."""
    module = _import_quietly(model)
    main = module["main"]
    if not all(isinstance(block, relax.DataflowBlock) for block in main.body.blocks):
        raise TvmsegError("the model has branches; export it without control flow")
    for binding in bindings(main):
        if isinstance(binding.var.ty, relax.TensorType) and not has_static_shape(binding.var):
            raise TvmsegError(
                "the model has a tensor that is empty or whose shape depends on the input's "
                "values; export it with constant indices"
            )
    return module


def _import_quietly(model: onnx.ModelProto) -> tvm.IRModule:
    python_warnings = warnings.catch_warnings(action="ignore")
    with python_warnings, contextlib.redirect_stdout(io.StringIO()), captured_warnings():
        try:
            return from_onnx(fold_onnx_constants(model))
        except Exception as error:  # The importer raises every kind, even AssertionError.
            reason = first_line(error)
        # The importer's unfinished function warns as it is freed.
        gc.collect()
    raise TvmsegError(f"TVM cannot import the model ({reason}); export it with other operators")
