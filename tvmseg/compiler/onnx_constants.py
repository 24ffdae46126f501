"""Folds an ONNX graph's constant and shape arithmetic, much of which TVM's importer refuses."""

from math import prod

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tvmseg.onnx_file import MAX_ELEMENTS, declared_shape

RANDOM = "Random", "Bernoulli", "Multinomial", "Dropout"


def fold_onnx_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in which each node that does not depend on the input's values is an initializer."""
    # Each round may fix more shapes, which may make more nodes constant.
    while True:
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        if not _fold_once(model):
            return model


def _fold_once(model: onnx.ModelProto) -> bool:
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    shapes = {
        value.name: declared_shape(value)
        for value in (*graph.input, *graph.value_info)
        if value.type.tensor_type.HasField("shape")
        and all(axis.HasField("dim_value") for axis in value.type.tensor_type.shape.dim)
    }
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    outputs, kept = {value.name for value in graph.output}, []
    for node in graph.node:
        names = [name for name in node.input if name]
        if outputs.intersection(node.output) or not _is_foldable(node, shapes):
            feed = None
        elif all(name in constants for name in names):
            feed = {name: numpy_helper.to_array(constants[name]) for name in names}
        elif node.op_type in ("Shape", "Size") and names[0] in shapes:
            feed = {names[0]: np.broadcast_to(np.float32(0), shapes[names[0]])}
        else:
            feed = None
        if feed is None:
            kept.append(node)
            continue
        alone = helper.make_graph([node], "fold", [], [])
        values = ReferenceEvaluator(alone, opsets=opsets).run(list(node.output), feed)
        for name, value in zip(node.output, values, strict=True):
            constants[name] = numpy_helper.from_array(np.asarray(value), name)
            graph.initializer.append(constants[name])
    changed = len(kept) < len(graph.node)
    del graph.node[:]
    graph.node.extend(kept)
    return changed


def _is_foldable(node: onnx.NodeProto, shapes: dict[str, tuple[int, ...]]) -> bool:
    """Pure, and known to give tensors of a size that we accept."""
    has_subgraph = any(attribute.HasField("g") for attribute in node.attribute)
    if node.domain or has_subgraph or node.op_type.startswith(RANDOM):
        return False
    return all(name in shapes and prod(shapes[name]) <= MAX_ELEMENTS for name in node.output)
