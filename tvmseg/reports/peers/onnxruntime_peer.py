"""ONNX Runtime, through IO binding: it reads the caller's array and fills the same outputs."""

import numpy as np
import onnx

from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import input_spec, spec_of
from tvmseg.reports.onnx_session import open_session
from tvmseg.reports.peers.memory import aligned_zeros
from tvmseg.reports.peers.peer import Call
from tvmseg.runtime.model import Outputs, as_result


def load(model: onnx.ModelProto, threads: int = 1) -> Call:
    session = open_session(model, threads)
    source, specs = input_spec(model), [*map(spec_of, model.graph.output)]
    if source in specs:
        raise TvmsegError("its IO binding does not fill an output that is the input itself")
    outputs = {spec: aligned_zeros(spec.shape, spec.dtype) for spec in specs}
    binding = session.io_binding()
    for spec, output in outputs.items():
        binding.bind_output(spec.name, "cpu", 0, output.dtype, spec.shape, output.ctypes.data)
    result = as_result([outputs[spec] for spec in specs])

    def call(x: np.ndarray) -> np.ndarray | Outputs:
        binding.bind_cpu_input(source.name, x)
        session.run_with_iobinding(binding)
        return result

    return call
