"""ONNX Runtime, through IO binding: it reads the caller's array and fills one output."""

import numpy as np
import onnx

from tvmseg.onnx_file import input_spec, output_spec
from tvmseg.reports.onnx_session import open_session
from tvmseg.reports.peers.memory import aligned_zeros
from tvmseg.reports.peers.peer import Call


def load(model: onnx.ModelProto) -> Call:
    session = open_session(model)
    source, result = input_spec(model), output_spec(model)
    output = aligned_zeros(result.shape, result.dtype)
    binding = session.io_binding()
    binding.bind_output(result.name, "cpu", 0, output.dtype, result.shape, output.ctypes.data)

    def call(x: np.ndarray) -> np.ndarray:
        binding.bind_cpu_input(source.name, x)
        session.run_with_iobinding(binding)
        return output

    return call
