"""The one place that imports ONNX Runtime, so that it never starts with telemetry on."""

import os
from typing import TYPE_CHECKING

import onnx

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_FATAL_ONLY = 4  # Errors are raised as well as logged, so nothing is lost.


def open_session(model: onnx.ModelProto, threads: int = 1) -> "InferenceSession":
    """Load `model` on the CPU, fully optimised. It prints nothing and sends nothing."""
    # Official builds store a device id and upload events unless this is set before the import.
    # `disable_telemetry_events()` would come too late.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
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
