"""Between the graph's tensors and a bundle's, which may be bytes, packed bits or a batch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tvmseg.data import Sample, Samples
from tvmseg.encodings import BYTE_GRIDS, ByteGrid, InputEncoding, packed_shape, unpack_mask
from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import input_spec, read_model, spec_of
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.interface import Interface, TensorSpec
from tvmseg.runtime.model import Model


def graph_interface(bundle: Bundle) -> Interface:
    """The source graph's shapes and outputs. Only the input keeps the bundle's encoding."""
    manifest, own = bundle.manifest, bundle.interface
    if manifest.batch == 1 and manifest.mask_encoding == "bytes":
        return own
    model = read_model(bundle.folder / SOURCE)
    source = replace(input_spec(model), dtype=own.input.dtype)
    outputs = [*map(spec_of, model.graph.output)]
    scores = manifest.scores and replace(manifest.scores, shape=outputs[own.main].shape)
    return Interface.of(source, outputs, scores, own.main, own.encoding)


class GraphView(Model):
    """A bundle's model, called through its `graph_interface`."""

    def __init__(self, model: Model, interface: Interface) -> None:
        super().__init__(interface, model.place)
        self._model = model
        self.full_call = model.batch

    def close(self) -> None:
        self._model.close()

    def _execute(self, entry: str, inputs: np.ndarray, outputs: Sequence[np.ndarray]) -> None:
        samples = inputs.reshape(-1, *self.input.sample_shape)
        results = self._model.outputs(samples) if entry == "run" else [self._model.scores(samples)]
        for spec, output, result in zip(self.results[entry], outputs, results, strict=True):
            if result.dtype != output.dtype:
                bits = result.reshape(-1, *packed_shape(spec.shape))
                result = unpack_mask(bits, (spec.shape or (1,))[-1])
            output[...] = result.reshape(output.shape)


def batched_shape(spec: TensorSpec, batch: int) -> tuple[int, ...]:
    return spec.shape if batch == 1 else (batch, *spec.sample_shape)


def in_calls(tensors: Sequence[np.ndarray], interface: Interface) -> np.ndarray:
    """The graph's inputs as a stack of a bundle's. The last call is filled up from the start."""
    calls = -(-len(tensors) // interface.batch)
    return np.resize(np.stack(tensors), (calls, *interface.input.shape))


def encoded_samples(samples: Samples, encoding: InputEncoding) -> Samples:
    grid = BYTE_GRIDS.get(encoding)
    if grid is None:
        return samples
    return Samples(
        samples.sequences, lambda: (replace(each, tensor=_bytes_of(each, grid)) for each in samples)
    )


def encoded(probabilities: np.ndarray, encoding: InputEncoding) -> np.ndarray:
    return BYTE_GRIDS[encoding].encode(probabilities) if encoding in BYTE_GRIDS else probabilities


def decoded(tensor: np.ndarray, encoding: InputEncoding) -> np.ndarray:
    """The float32 values that a bundle's input stands for."""
    return BYTE_GRIDS[encoding].decode(tensor) if encoding in BYTE_GRIDS else tensor


def _bytes_of(sample: Sample, grid: ByteGrid) -> np.ndarray:
    is_bytes, values = sample.stored_as == grid.dtype, sample.tensor
    is_valid = grid.accepts(values) if is_bytes else (values >= 0) & (values <= 1)
    if not is_valid.all():
        raise TvmsegError(
            f"{sample.place} holds {values[~is_valid][0]:g}, which this bundle's input cannot; "
            f"give probabilities from 0 to 1, or an array of {grid.dtype} with {grid.description}"
        )
    return values.astype(grid.dtype) if is_bytes else grid.encode(values)
