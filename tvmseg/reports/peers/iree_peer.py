"""IREE, compiled for this processor and invoked on the caller's memory."""

import re
import subprocess
import sys
import tempfile
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import input_spec, spec_of
from tvmseg.reports.peers.memory import aligned_zeros, shareable
from tvmseg.reports.peers.peer import Call
from tvmseg.runtime.model import Outputs, as_result

_ENTRY = "main"
_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
)


def load(model: onnx.ModelProto, threads: int = 1) -> Call:
    from iree import runtime

    source, specs = input_spec(model), [*map(spec_of, model.graph.output)]
    instance = runtime.VmInstance()
    device = _driver(threads).create_default_device(allocators=["caching"])
    module = runtime.VmModule.copy_buffer(instance, _compile(model.SerializeToString()))
    context = runtime.VmContext(instance, [runtime.create_hal_module(instance, device), module])
    function = module.lookup_function(_ENTRY)

    share = device.allocator.import_host_allocation
    memory = int(runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE)
    usage = int(runtime.BufferUsage.DEFAULT)
    float32 = int(runtime.HalElementType.FLOAT_32)
    spare = aligned_zeros(source.shape)
    outputs = [aligned_zeros(spec.shape, spec.dtype) for spec in specs]
    result = as_result(outputs)

    # IREE's own FunctionInvoker copies the input and wraps the output, for tens of microseconds.
    def call(x: np.ndarray) -> np.ndarray | Outputs:
        buffer = share(shareable(x, spare), memory, usage)
        arguments, results = runtime.VmVariantList(1), runtime.VmVariantList(len(outputs))
        arguments.push_ref(runtime.HalBufferView(buffer, source.shape, float32).ref)
        context.invoke(function, arguments, results)
        # A copy, since freeing IREE's own buffer after its device segfaults.
        for number, output in enumerate(outputs):
            mapped = results.get_as_object(number, runtime.HalBufferView).map()
            output[...] = mapped.asarray(output.shape, output.dtype)
        return result

    return call


def _driver(threads: int) -> Any:
    from iree import runtime

    if threads == 1:
        return runtime.get_driver("local-sync")
    # A driver reads this flag when it is made, and `get_driver` would return an older one.
    runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    return runtime._binding.create_hal_driver("local-task")


@lru_cache(maxsize=2)  # The code is the same for any number of threads.
def _compile(model: bytes) -> bytes:
    """Run both steps in other processes, which keeps their LLVM and their logs out of ours."""
    if find_spec("iree.compiler") is None:
        raise ModuleNotFoundError("No module named 'iree.compiler'")

    named = onnx.load_from_string(model)
    named.graph.name = _ENTRY
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(named, path)
        # IREE's ONNX operators are only complete from opset 17, so older graphs are upgraded.
        mlir = _run_tool("import_onnx", str(path), "--opset-version=17")
    return _run_tool("scripts.iree_compile", "-", *_FLAGS, stdin=mlir)


def _run_tool(tool: str, *arguments: str, stdin: bytes = b"") -> bytes:
    command = [sys.executable, "-m", f"iree.compiler.tools.{tool}", *arguments]
    process = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if process.returncode:
        log = process.stderr.decode(errors="replace")
        cause = re.search(r"[Ee]rror: (.+)", log)
        detail = cause[1] if cause else f"exit status {process.returncode}"
        raise TvmsegError(f"IREE cannot compile the graph: {detail}")
    return process.stdout
