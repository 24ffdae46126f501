"""Reads an ONNX file, and refuses what the compiler cannot take."""

from math import prod
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tvmseg.errors import TvmsegError, first_line
from tvmseg.onnx_external import external_extents
from tvmseg.onnx_names import describe_node, printable, quoted
from tvmseg.runtime.interface import TensorSpec

MAX_FILE_BYTES = 1 << 30
"""Of the file and its external data together."""
MAX_ELEMENTS = 1 << 24
"""In any one tensor that the model computes."""
TOO_LARGE = f"has a tensor of over {MAX_ELEMENTS:,} elements; use a smaller grid or batch"
SHAPE_DATA = 4096
"""A constant with more elements is no list of lengths or axes: inference needs only its type."""
ONNX_DOMAINS = "", "ai.onnx"


def read_model(path: str | Path) -> onnx.ModelProto:
    """The model with its external data inside, and one float32 input of a fixed shape."""
    path = Path(path)
    try:
        model = _load(path)
        _check_operators(model, path)
        onnx.checker.check_model(model)
        _fix_batch_size(model)
        if not (problem := _input_problem(model) or _weight_problem(model)):
            _infer_shapes(model)
            problem = _size_problem(model)
    except TvmsegError:
        raise
    except OSError as error:
        unread = printable(error.filename or path)
        raise TvmsegError(f"cannot read {unread}: {error.strerror}; check the path") from error
    except (
        DecodeError,
        KeyError,
        TypeError,
        ValueError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ) as error:
        reason = printable(first_line(error))
        raise TvmsegError(
            f"{printable(path)} is not a usable ONNX model ({reason}); export it again"
        ) from error
    if problem:
        raise TvmsegError(f"{printable(path)} {problem}")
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


def _load(path: Path) -> onnx.ModelProto:
    def check_total(total: int) -> None:
        if total > MAX_FILE_BYTES:
            raise TvmsegError(
                f"{printable(path)} is larger than {MAX_FILE_BYTES >> 20:,} MiB with its weights; "
                "keep fewer frequencies, or use narrower layers"
            )

    own = path.stat().st_size
    check_total(own)
    model = onnx.load(path, format="protobuf", load_external_data=False)
    extents = external_extents(model, path)
    check_total(own + sum(extent.length for extent in extents))
    for extent in extents:
        extent.load()
    return model


def _check_operators(model: onnx.ModelProto, path: Path) -> None:
    """ONNX's checker would not name the node, and lets any opset from the future pass."""
    opset, newest = opset_of(model), onnx.defs.onnx_opset_version()
    if opset > newest:
        raise TvmsegError(
            f"{printable(path)} has opset {opset}, and the installed onnx knows none after "
            f"{newest}; export it with an older opset"
        )
    for node in model.graph.node:
        if node.domain in ONNX_DOMAINS and not onnx.defs.has(node.op_type, opset):
            raise TvmsegError(
                f"{describe_node(node)} is not an operator of ONNX's opset {opset}; "
                "export it with other operators"
            )


def _fix_batch_size(model: onnx.ModelProto) -> None:
    for value in inputs_of(model):
        axes = value.type.tensor_type.shape.dim
        if len(axes) > 1 and not _is_fixed(axes[0]):
            axes[0].dim_value = 1
            # The outputs may have the batch's name, or the size that it was traced with.
            for output in model.graph.output:
                for axis in output.type.tensor_type.shape.dim:
                    axis.Clear()


def _is_fixed(axis: onnx.TensorShapeProto.Dimension) -> bool:
    """Some converters write -1 for an open length."""
    return axis.HasField("dim_value") and axis.dim_value >= 0


def _input_problem(model: onnx.ModelProto) -> str | None:
    inputs, outputs = inputs_of(model), model.graph.output
    if len(inputs) != 1 or not outputs:
        return f"has {len(inputs)} inputs and {len(outputs)} outputs; export it with one input"
    name, tensor = quoted(inputs[0].name), inputs[0].type.tensor_type
    if tensor.elem_type != onnx.TensorProto.FLOAT:
        kind = _dtype(inputs[0]) if tensor.elem_type else "not a tensor"
        return f"does not take float32: its input {name} is {kind}; export it with a float32 input"
    for number, axis in enumerate(tensor.shape.dim):
        if not _is_fixed(axis):
            symbol = f" {quoted(axis.dim_param)}" if axis.dim_param else ""
            return (
                f"has an unresolved dimension{symbol} on axis {number} of its input {name}; "
                "export it with fixed sizes after the batch"
            )
    if not min(declared_shape(inputs[0]), default=0):
        return f"has an input {name} that is empty or a scalar; export it with a tensor of values"
    return None


def _constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """Exporters put weights in Constant nodes as well as in initializers."""
    nodes = (n for n in graph.node if n.op_type == "Constant" and n.domain in ONNX_DOMAINS)
    inline = {node.output[0]: a.t for node in nodes for a in node.attribute if a.HasField("t")}
    return {tensor.name: tensor for tensor in graph.initializer} | inline


def _infer_shapes(model: onnx.ModelProto) -> None:
    """Afresh, since the exporter's may be stale; and without the weights, which it would copy."""
    graph = model.graph
    outline = onnx.ModelProto(
        ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions
    )
    constants = _constants(graph)
    outline.graph.node.extend(n for n in graph.node if constants.keys().isdisjoint(n.output))
    outline.graph.input.extend(inputs_of(model))
    outline.graph.output.extend(graph.output)
    for name, tensor in constants.items():
        declared = onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
        outline.graph.input.append(declared)
        if prod(tensor.dims) <= SHAPE_DATA:
            outline.graph.initializer.append(tensor)
            outline.graph.initializer[-1].name = name
    inferred = onnx.shape_inference.infer_shapes(outline, check_type=True, strict_mode=True).graph
    del graph.value_info[:], graph.output[:]
    graph.value_info.extend(inferred.value_info)
    graph.output.extend(inferred.output)


def _size_problem(model: onnx.ModelProto) -> str | None:
    """Weights, and what is made of them alone, are limited by the file's size instead."""
    computed = {value.name for value in inputs_of(model)}
    for node in model.graph.node:
        if computed.intersection(node.input):
            computed.update(node.output)
    values = *model.graph.input, *model.graph.value_info, *model.graph.output
    sizes = (prod(declared_shape(value)) for value in values if value.name in computed)
    return TOO_LARGE if max(sizes) > MAX_ELEMENTS else None


def _weight_problem(model: onnx.ModelProto) -> str | None:
    if model.graph.sparse_initializer:
        return "has sparse weights; export it with dense ones"
    for tensor in _constants(model.graph).values():
        # A single infinity is a usual bound for a Clip.
        is_weight = tensor.data_type == onnx.TensorProto.FLOAT and prod(tensor.dims) > 1
        if is_weight and not np.isfinite(onnx.numpy_helper.to_array(tensor)).all():
            return "has weights that are NaN or infinite; train it again"
    return None


def input_spec(model: onnx.ModelProto) -> TensorSpec:
    return spec_of(inputs_of(model)[0])


def spec_of(value: onnx.ValueInfoProto) -> TensorSpec:
    return TensorSpec(value.name, declared_shape(value), _dtype(value))


def _dtype(value: onnx.ValueInfoProto) -> str:
    return onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name
