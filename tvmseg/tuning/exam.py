"""The inputs that a trial runs on, and what its candidates must make of them."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from tvmseg.encodings import packed_shape, unpack_mask
from tvmseg.onnx_file import read_model
from tvmseg.reports.batching import whole_inputs
from tvmseg.reports.comparison import compare
from tvmseg.reports.inputs import Paths
from tvmseg.reports.layout import decoded, graph_interface, in_calls
from tvmseg.reports.reference import Expectation, ReferenceModel
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.manifest import Manifest
from tvmseg.tuning.trial import padded_bytes, result_offsets

MOST_INPUTS, MOST_COUNTED_INPUTS = 8, 3
INPUT_BYTES = 2 << 20
"""Of a trial, which sends them to the board."""


@dataclass(frozen=True)
class Exam:
    manifest: Manifest
    description: str
    calls: np.ndarray
    """A stack of the bundle's inputs."""
    expected: list[Expectation]

    @property
    def tensor(self) -> np.ndarray:
        """As a trial takes them."""
        rows = self.calls.reshape(len(self.calls), -1).view(np.uint8)
        padding = padded_bytes(self.manifest.inputs[0]) - rows.shape[1]
        return np.pad(rows, [(0, 0), (0, padding)]).view(np.float32)

    def is_right(self, results: np.ndarray) -> bool:
        """Whether a candidate's outputs are ONNX Runtime's, within the tolerances of `verify`."""
        rows, outputs = results.view(np.uint8), self.manifest.outputs
        for spec, start, expected in zip(
            outputs, result_offsets(outputs), self.expected, strict=False
        ):
            # Bytes, so that one that was never written is neither true nor false.
            values = rows[:, start : start + spec.bytes].copy()
            if expected.values.dtype != bool:
                values = values.view(spec.dtype)
            elif self.manifest.mask_encoding == "bits":
                shape = expected.values.shape[1:]
                values = unpack_mask(values.reshape(-1, *packed_shape(shape)), (shape or (1,))[-1])
            if not compare(expected, values).is_within(self.manifest.precision):
                return False
        return True


def two_exams(bundle: Bundle, data: Paths, is_timed: bool) -> tuple[Exam, Exam]:
    """One for the search and, from other samples if there are enough, one for the final race."""
    interface, onnx_file = bundle.interface, bundle.folder / SOURCE
    most = MOST_INPUTS if is_timed else MOST_COUNTED_INPUTS
    size = max(2, min(most, INPUT_BYTES // interface.input.bytes))
    count = 2 * size * interface.batch
    inputs = whole_inputs(data, graph_interface(bundle), onnx_file, count)
    # Neighbouring frames of a drive are nearly the same input.
    step = max(1, min(len(inputs.samples) // count, 256 // count))
    tensors = [sample.tensor for sample in islice(inputs.samples, 0, count * step, step)]
    calls = np.resize(in_calls(tensors, interface), (2 * size, *interface.input.shape))
    reference = ReferenceModel(read_model(onnx_file))

    def exam(part: np.ndarray) -> Exam:
        floats = decoded(part, interface.encoding).reshape(-1, *reference.input.shape)
        return Exam(bundle.manifest, inputs.description, part, reference.expect(floats))

    return exam(np.ascontiguousarray(calls[::2])), exam(np.ascontiguousarray(calls[1::2]))
