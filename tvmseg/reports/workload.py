"""The inputs that `bench` calls a bundle on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import onnx
from threadpoolctl import threadpool_limits

from tvmseg.method import Method
from tvmseg.onnx_file import read_model
from tvmseg.progress import working
from tvmseg.reports.batching import whole_inputs
from tvmseg.reports.busy_input import FAINT, active_shares, busy_input
from tvmseg.reports.inputs import Paths
from tvmseg.reports.layout import decoded, encoded, graph_interface, in_calls
from tvmseg.reports.peers.memory import aligned_copy
from tvmseg.reports.roofline.work import Work, kernel_work
from tvmseg.runtime.bundle import SOURCE, Bundle

TIMED_INPUTS = 16


@dataclass(frozen=True)
class Workload:
    bundle: Bundle
    source: onnx.ModelProto
    method: Method | None
    description: str
    tensors: list[np.ndarray]
    """One for each call, as the bundle takes them."""
    busy: np.ndarray | None
    """The same, built to keep hidden units active; None unless the graph is the method."""

    @staticmethod
    def of(bundle: Bundle, data: Paths) -> "Workload":
        interface, onnx_file = bundle.interface, bundle.folder / SOURCE
        count = max(TIMED_INPUTS, 2 * interface.batch)  # So that a batch's inputs change too.
        inputs = whole_inputs(data, graph_interface(bundle), onnx_file, count)
        calls = in_calls([sample.tensor for sample in islice(inputs.samples, count)], interface)
        source, busy = read_model(onnx_file), None
        with working("Looking for the slowest input"):
            from tvmseg.compiler.importer import import_onnx
            from tvmseg.compiler.recognition import recognise

            method = recognise(import_onnx(source))
            if method and any(layer.relu for layer in method.layers):
                is_unsure = bundle.manifest.precision == "int8" and interface.encoding == "float32"
                with threadpool_limits(limits=1):  # The products are too small to share.
                    sample = encoded(
                        busy_input(method, FAINT if is_unsure else 1), interface.encoding
                    )
                busy = aligned_copy(in_calls([sample], interface)[0])
        # Some peers would have to copy an input that is not aligned.
        tensors = [*map(aligned_copy, calls)]
        return Workload(bundle, source, method, inputs.description, tensors, busy)

    def active_shares(self, tensors: Sequence[np.ndarray]) -> list[float]:
        """For each ReLU, the mean share of its units that are active."""
        if self.method is None:
            return []
        values = decoded(np.stack(tensors), self.bundle.interface.encoding)
        samples = values.reshape(-1, *self.method.forward.shape)
        return list(map(float, np.mean([active_shares(self.method, x) for x in samples], axis=0)))

    def work(self, tensors: Sequence[np.ndarray]) -> list[Work]:
        """Of a mean call on these."""
        kernels, batch = self.bundle.build_log.kernels, self.bundle.interface.batch
        return kernel_work(kernels, batch, self.active_shares(tensors))
