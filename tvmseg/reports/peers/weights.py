"""`x @ weight + bias` in ONNX, at each precision that a peer has fast code for."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from tvmseg.reports.peers.graph_writer import GraphWriter

Multiply = Callable[[GraphWriter, str, np.ndarray, np.ndarray | None], str]


def float32(graph: GraphWriter, x: str, weight: np.ndarray, bias: np.ndarray | None) -> str:
    return graph.add("MatMul", x, weight) if bias is None else graph.add("Gemm", x, weight, bias)


def dynamic_int8(
    graph: GraphWriter, x: str, weight: np.ndarray, bias: np.ndarray | None, *, bits: int = 8
) -> str:
    """The one operator that ONNX Runtime fuses the output of its `quantize_dynamic` into."""
    steps, scales = _quantised(weight, bits)
    zero_points = np.zeros(len(scales), np.int8)
    operands = steps, scales, zero_points, *([] if bias is None else [bias])
    return graph.add("com.microsoft.DynamicQuantizeMatMul", x, *operands)


def balanced_int8(graph: GraphWriter, x: str, weight: np.ndarray, bias: np.ndarray | None) -> str:
    """As SmoothQuant does, moves scale from the weights to their inputs, for one more operator."""
    sizes = np.sqrt(np.abs(weight).max(axis=1))
    sizes[sizes == 0] = 1
    return dynamic_int8(graph, graph.add("Mul", x, sizes), weight / sizes[:, np.newaxis], bias)


def int8_weights(graph: GraphWriter, x: str, weight: np.ndarray, bias: np.ndarray | None) -> str:
    """As NNCF's `compress_weights` leaves it. OpenVINO expands the weights inside its kernel."""
    steps, scales = _quantised(weight, 8)
    rows = graph.add("Cast", np.ascontiguousarray(steps.T), to=TensorProto.FLOAT)
    rows = graph.add("Mul", rows, scales[:, np.newaxis])
    return graph.add("Gemm", x, rows, *([] if bias is None else [bias]), transB=1)


def _quantised(weight: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Whole steps, and the size of a step for each output."""
    largest = np.abs(weight).max(axis=0)
    scales = np.where(largest > 0, largest / (2 ** (bits - 1) - 1), 1).astype(np.float32)
    return np.rint(weight / scales).astype(np.int8), scales
