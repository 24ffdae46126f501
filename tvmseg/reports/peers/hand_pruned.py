"""The ONNX graph that an expert would give a peer: nothing that the mask throws away.

    products on the touched rows → gather → dense layers → gather → products → threshold

Where several spellings do the same, this is the one that ran fastest.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx

from tvmseg.method import Method
from tvmseg.reports.peers.graph_writer import INPUT, GraphWriter
from tvmseg.reports.peers.products import plan_products
from tvmseg.reports.peers.weights import Multiply, float32


def hand_pruned_model(
    method: Method,
    input_shape: tuple[int, ...],
    output_shape: tuple[int, ...],
    *,
    dense: Multiply = float32,
    transforms: Multiply = float32,
    piece: int | None = None,
) -> onnx.ModelProto:
    """Spell `method` in ONNX. The shapes are the method's own, with any unit axes or a batch.

    `dense` and `transforms` spell the products that have their constant on the right. A batch's
    scores are made and compared `piece` samples at a time; by default, all at once.
    """
    forward, inverse = method.forward, method.inverse
    batch = math.prod(input_shape) // math.prod(forward.shape)
    graph = GraphWriter()

    x = _transform(graph, INPUT, forward.bases, batch, transforms)
    x = _gather(graph, graph.add("Reshape", x, np.array([batch, -1])), forward.positions, batch)

    for layer in method.layers:
        x = dense(graph, x, layer.weight, layer.bias)
        if layer.relu:
            x = graph.add("Relu", x)

    # A scatter into zeros is slower than a gather in which the empty cells read one extra zero.
    x = graph.add("Concat", x, np.zeros((batch, 1), np.float32), axis=1)
    count = len(inverse.positions)
    sources = np.full(math.prod(inverse.touched), count)
    sources[inverse.positions] = np.arange(count)
    x = _gather(graph, x, sources, batch)

    def mask_of(spectra: str, samples: int) -> str:
        scores = _transform(graph, spectra, [b.T for b in inverse.bases], samples, transforms)
        shape = output_shape if samples == batch else (samples, *output_shape[1:])
        # Reshaping the output itself would copy it.
        scores = graph.add("Reshape", scores, np.array(shape))
        return graph.add("Greater", scores, np.array(method.threshold, np.float32))

    if piece is None:
        return graph.model(input_shape, mask_of(x, batch), output_shape)
    masks = []
    for start in range(0, batch, piece):
        stop = min(start + piece, batch)
        spectra = graph.add("Slice", x, np.array([start]), np.array([stop]))
        masks.append(mask_of(spectra, stop - start))
    return graph.model(input_shape, graph.add("Concat", *masks, axis=0), output_shape)


def _transform(
    graph: GraphWriter, x: str, matrices: Sequence[np.ndarray], samples: int, multiply: Multiply
) -> str:
    for product in plan_products(matrices, samples):
        x = graph.add("Reshape", x, np.array(product.operand_shape))
        if product.on_left:
            x = graph.add("MatMul", product.matrix, x)
        else:
            x = multiply(graph, x, product.matrix, None)
    return x


def _gather(graph: GraphWriter, rows: str, indices: np.ndarray, samples: int) -> str:
    # ONNX Runtime's Gather copies each element as a block, several times slower than this.
    each_row = np.tile(indices.astype(np.int64), (samples, 1))
    return graph.add("GatherElements", rows, each_row, axis=1)
