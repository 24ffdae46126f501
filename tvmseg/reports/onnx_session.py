"""The one place that imports ONNX Runtime, so that it never starts with telemetry on."""

import copy
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_FATAL_ONLY = 4  # Errors are raised as well as logged, so nothing is lost.


def open_session(model: onnx.ModelProto, threads: int = 1) -> "InferenceSession":
    """Load `model` on the CPU, fully optimised. It prints nothing and sends nothing."""
    _silence_telemetry()
    import onnxruntime

    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    # The fallback prints a banner, then retries on the same provider.
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
    )


def quantise_dynamically(model: onnx.ModelProto, operator: str) -> onnx.ModelProto:
    """`model` with int8 weights in the nodes of type `operator`, by ONNX Runtime's own tool."""
    _silence_telemetry()
    from onnxruntime.quantization import quantize_dynamic

    # The tool turns each Gemm into a MatMul first, so only names can tell them apart.
    named = copy.deepcopy(model)
    for node in named.graph.node:
        node.name = node.output[0]
    others = [node.name for node in named.graph.node if node.op_type != operator]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        quantize_dynamic(named, path, per_channel=True, nodes_to_exclude=others)
        return onnx.load(path)


def _silence_telemetry() -> None:
    # Official builds store a device id and upload events unless this is set before the import.
    # `disable_telemetry_events()` would come too late.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
