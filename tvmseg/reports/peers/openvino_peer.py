"""OpenVINO's CPU plugin, with one reused request that shares its input and output memory."""

import importlib
import sys
from types import ModuleType

import numpy as np
import onnx

from tvmseg.onnx_file import input_spec, spec_of
from tvmseg.reports.peers.memory import aligned_zeros, shareable
from tvmseg.reports.peers.peer import Call
from tvmseg.runtime.model import Outputs, as_result

_CONVERTER = "openvino.tools.ovc"
_SETTINGS = {
    "INFERENCE_PRECISION_HINT": "f32",  # The default is bf16 or f16 where the processor has them.
    "PERFORMANCE_HINT": "LATENCY",
    "NUM_STREAMS": 1,
    "ENABLE_CPU_PINNING": False,  # It would pin the calling thread, which the other peers share.
}


def load(model: onnx.ModelProto, threads: int = 1, *, half_weights: bool = False) -> Call:
    openvino = _import_without_telemetry()
    source, specs = input_spec(model), [*map(spec_of, model.graph.output)]
    core = openvino.Core()
    network = core.read_model(model.SerializeToString())
    if half_weights:
        # What `save_model(compress_to_fp16=True)` applies. A Cast in ONNX is folded away instead.
        passes = importlib.import_module("openvino._offline_transformations")
        passes.compress_model_transformation(network)
    steps = openvino.preprocess.PrePostProcessor(network)
    for number, spec in enumerate(specs):
        if spec.dtype == "bool":
            # A comparison yields bytes of 0 or 1. Making booleans of them is a slow scalar loop.
            steps.output(number).tensor().set_element_type(openvino.Type.u8)
    settings = _SETTINGS | {"INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(steps.build(), "CPU", settings).create_infer_request()
    result = as_result(
        [request.get_output_tensor(n).data.view(spec.dtype) for n, spec in enumerate(specs)]
    )
    spare = aligned_zeros(source.shape)
    # The native method, beneath a Python wrapper that takes tens of microseconds.
    infer = super(openvino.InferRequest, request).infer

    def call(x: np.ndarray) -> np.ndarray | Outputs:
        tensor = openvino.Tensor(shareable(x, spare), shared_memory=True)
        infer(tensor, share_outputs=True, decode_strings=False)
        return result

    return call


def _import_without_telemetry() -> ModuleType:
    """Import OpenVINO without its model converter, whose import stores an id and reports it.

    The converter is optional, and the runtime reads ONNX by itself.
    """
    if "openvino" in sys.modules:
        return importlib.import_module("openvino")
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]  # Makes its import fail.
    try:
        return importlib.import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]
