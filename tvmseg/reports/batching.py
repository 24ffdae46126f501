"""Feeds plain samples to a model, even one that takes a fixed batch of them in each call."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx

from tvmseg.data import Sample, Samples
from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import read_model
from tvmseg.onnx_metadata import preprocessing_of
from tvmseg.preprocessing import Preprocessing
from tvmseg.reports.inputs import Inputs, Paths, in_batches, typical_inputs
from tvmseg.reports.layout import GraphView, encoded_samples
from tvmseg.reports.reference import ReferenceModel
from tvmseg.runtime.interface import Interface, TensorSpec
from tvmseg.runtime.model import Model, Outputs

T = TypeVar("T")


def read_for(
    read: Callable[[Preprocessing], T], source: TensorSpec, onnx_file: Path
) -> tuple[T, int]:
    """`read` under the model's preprocessing, and how many samples one call takes."""
    batch, *shape = source.shape
    model = read_model(onnx_file)
    if batch == 1 or not shape or not _has_batch_axis(model):
        return read(preprocessing_of(model, source.sample_shape)), 1
    try:
        return read(preprocessing_of(model, tuple(shape))), batch
    except TvmsegError as error:
        try:
            # The data may be in whole batches already.
            return read(Preprocessing(source.shape)), 1
        except TvmsegError:
            raise error from None


def plain_inputs(
    data: Paths, interface: Interface, onnx_file: Path, count: int
) -> tuple[Inputs, int]:
    """The typical inputs in the interface's encoding, and how many of them the graph takes."""
    inputs, batch = read_for(partial(typical_inputs, data, count=count), interface.input, onnx_file)
    return replace(inputs, samples=encoded_samples(inputs.samples, interface.encoding)), batch


def whole_inputs(data: Paths, interface: Interface, onnx_file: Path, count: int) -> Inputs:
    """The same, as one tensor for each run of the graph."""
    inputs, batch = plain_inputs(data, interface, onnx_file, count)
    if batch == 1:
        return inputs

    def read() -> Iterator[Sample]:
        for group, tensor in _groups(inputs.samples, batch):
            # Repeats, and samples without a truth, have no labelled cell.
            truth, labelled = np.zeros((2, *tensor.shape), bool)
            for row, sample in enumerate(group):
                if sample.truth is not None:
                    truth[row] = sample.truth
                    labelled[row] = True if sample.labelled is None else sample.labelled
            yield Sample(group[0].name, group[0].sequence, tensor, truth, labelled)

    return replace(inputs, samples=Samples(inputs.samples.sequences[::batch], read))


def segment_each(
    model: Model, samples: Iterable[Sample], batch: int, *, scores: bool
) -> Iterator[tuple[Sample, Outputs]]:
    """Each sample with its outputs and then, if asked for, its scores."""
    full_call = model.full_call if isinstance(model, GraphView) else 1
    groups = in_batches(samples, full_call) if batch == 1 else _groups(samples, batch)
    for group, tensors in groups:
        results = *model.outputs(tensors), *([model.scores(tensors)] if scores else [])
        for row, sample in enumerate(group):
            # A constant has no batch axis, and belongs to every sample.
            yield sample, tuple(r[row] if r.shape[:1] == (len(tensors),) else r for r in results)


def _groups(samples: Iterable[Sample], batch: int) -> Iterator[tuple[list[Sample], np.ndarray]]:
    """The last tensor is filled up with repeats."""
    remaining = iter(samples)
    while group := list(islice(remaining, batch)):
        yield group, np.stack([group[row % len(group)].tensor for row in range(batch)])


def _has_batch_axis(model: onnx.ModelProto) -> bool:
    """Whether a row's results depend on neither its place nor the other rows.

    The shape alone does not tell a batch of grids from a volume.
    """
    try:
        reference = ReferenceModel(model)
    except TvmsegError:  # A bundle may run although ONNX Runtime lacks one of its operators.
        return False
    tensor = np.random.default_rng(0).random(reference.input.shape, np.float32)
    batch, repeated = len(tensor), np.broadcast_to(tensor[-1], tensor.shape)
    for expected in reference.expect(np.stack([tensor, repeated])):
        # A mask could be empty both times.
        values = expected.values if expected.sides is None else np.subtract(*expected.sides)
        rows = batch if expected.values.shape[1:2] == (batch,) else 1
        mixed, alone = values.reshape(2, rows, -1).astype(np.float64)
        rounding = 1e-5 * np.abs(mixed[np.isfinite(mixed)]).max(initial=0)
        if not np.allclose(alone, mixed[-1], rtol=0, atol=rounding, equal_nan=True):
            return False
    return True
