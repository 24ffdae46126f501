"""Reads an ONNX file, and refuses what the compiler cannot take."""

from math import prod
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.interface import TensorSpec

MAX_FILE_BYTES = 1 << 30
MAX_ELEMENTS = 1 << 24
"""In any one tensor that the model computes."""
TOO_LARGE = f"has a tensor of over {MAX_ELEMENTS:,} elements; use a smaller grid or batch"
ONNX_DOMAINS = "", "ai.onnx"


def read_model(path: str | Path) -> onnx.ModelProto:
    """The model with its external data inside, one float32 input and static shapes."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        model = onnx.load(path, format="protobuf")
        _fix_batch_size(model)
        onnx.checker.check_model(model)
        model = onnx.shape_inference.infer_shapes(
            model, check_type=True, strict_mode=True, data_prop=True
        )
    except OSError as error:
        raise TvmsegError(f"cannot read {path}: {error.strerror}; check the path") from error
    except (
        DecodeError,
        ValueError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ) as error:
        raise TvmsegError(
            f"{path} is not a usable ONNX model ({first_line(error)}); export it again"
        ) from error
    if problem := _interface_problem(model) or _weight_problem(model):
        raise TvmsegError(f"{path} {problem}")
    return model


def inputs_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Old exporters list the weights among the inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def declared_shape(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    """With 0 for a length that is not fixed."""
    return tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim)


def opset_of(model: onnx.ModelProto) -> int:
    versions = (each.version for each in model.opset_import if each.domain in ONNX_DOMAINS)
    return next(versions, onnx.defs.onnx_opset_version())


def quoted(text: str | bytes, limit: int = 120) -> str:
    """A name from the file, fit for a message of one line. Protobuf gives bad UTF-8 as bytes."""
    text = text.decode(errors="replace") if isinstance(text, bytes) else text
    return repr(text if len(text) <= limit else f"{text[:limit]}...")


def _fix_batch_size(model: onnx.ModelProto) -> None:
    for value in inputs_of(model):
        axes = value.type.tensor_type.shape.dim
        if len(axes) > 1 and not axes[0].HasField("dim_value"):
            axes[0].dim_value = 1


def _interface_problem(model: onnx.ModelProto) -> str | None:
    inputs, outputs = inputs_of(model), model.graph.output
    if len(inputs) != 1 or not outputs:
        return f"has {len(inputs)} inputs and {len(outputs)} outputs; export it with one input"
    if inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        return "does not take float32; export it with a float32 input"
    if min(declared_shape(inputs[0]), default=0) < 1:
        return "has an input whose shape is not fixed; export it with fixed sizes after the batch"
    weights = {tensor.name for tensor in model.graph.initializer}
    for value in (*inputs, *model.graph.value_info, *outputs):
        if value.name not in weights and prod(declared_shape(value)) > MAX_ELEMENTS:
            return TOO_LARGE
    return None


def _weight_problem(model: onnx.ModelProto) -> str | None:
    inline = [a.t for node in model.graph.node for a in node.attribute if a.HasField("t")]
    for tensor in (*model.graph.initializer, *inline):
        # A single infinity is a usual bound for a Clip.
        is_weight = tensor.data_type == onnx.TensorProto.FLOAT and prod(tensor.dims) > 1
        if is_weight and not np.isfinite(onnx.numpy_helper.to_array(tensor)).all():
            return "has weights that are NaN or infinite; train it again"
    return None


def input_spec(model: onnx.ModelProto) -> TensorSpec:
    return spec_of(inputs_of(model)[0])


def output_spec(model: onnx.ModelProto) -> TensorSpec:
    return spec_of(model.graph.output[0])


def spec_of(value: onnx.ValueInfoProto) -> TensorSpec:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    return TensorSpec(value.name, declared_shape(value), dtype.name)
