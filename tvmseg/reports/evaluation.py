"""How well a bundle or an ONNX model segments labelled data."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tvmseg.data import Sample, Samples, read_samples
from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import read_model
from tvmseg.progress import track
from tvmseg.reports.batching import read_for, segment_each
from tvmseg.reports.inputs import Paths
from tvmseg.reports.layout import GraphView, encoded_samples, graph_interface
from tvmseg.reports.reference import ReferenceModel
from tvmseg.reports.score_counts import ScoreCounts, labelled_cells
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.devices import open_model
from tvmseg.runtime.model import Model

NO_POSITIVES = "no labelled cell is positive; give data in which there is an object"


@dataclass(frozen=True)
class Evaluation:
    average_precision: float
    """Pooled over all labelled cells."""
    precision: float
    recall: float
    iou: float
    """These three are of the mask, at the model's own threshold."""
    samples: int
    labelled_cells: int
    positive_cells: int
    executed_on: str


def evaluate(
    model: str | Path | Bundle, data: Paths | Samples, *, device: str | None = None
) -> Evaluation:
    """`model` is a bundle, or an ONNX file for ONNX Runtime to run."""
    segment, onnx_file = _open(model, device)
    with segment:
        return _evaluate(segment, onnx_file, data)


def _evaluate(segment: Model, onnx_file: Path, data: Paths | Samples) -> Evaluation:
    if "scores" not in segment.results:
        raise TvmsegError(
            "the model does not end in a threshold; export it with one to evaluate it"
        )
    samples, batch = read_for(partial(_read, data), segment.input, onnx_file)
    tracked = track(encoded_samples(samples, segment.encoding), "Evaluating")
    score_counts, confusion = ScoreCounts(), np.zeros(4, np.int64)
    for sample, results in segment_each(segment, tracked, batch, scores=True):
        mask, scores = results[segment.main], results[-1]
        if not np.isfinite(scores).all():
            raise TvmsegError(f"the scores of {sample.name} are not finite; check the model")
        check_labels(sample, scores.shape)
        score_counts.add(sample, scores)
        truth, predicted = labelled_cells(sample, mask)
        confusion += np.bincount(2 * truth + predicted, minlength=4)

    _, false_alarms, misses, hits = confusion.tolist()
    average_precision = score_counts.average_precision()
    if average_precision is None:
        raise TvmsegError(NO_POSITIVES)
    return Evaluation(
        average_precision=average_precision,
        precision=hits / max(hits + false_alarms, 1),
        recall=hits / (hits + misses),
        iou=hits / (hits + misses + false_alarms),
        samples=len(samples),
        labelled_cells=int(confusion.sum()),
        positive_cells=hits + misses,
        executed_on=segment.place,
    )


def _read(data: Paths | Samples, shape: tuple[int, ...]) -> Samples:
    if not isinstance(data, Samples):
        return read_samples(data, shape)
    if data and (found := next(iter(data)).tensor.shape) != shape:
        raise TvmsegError(f"the samples have shape {found}; give the model's, which is {shape}")
    return data


def _open(model: str | Path | Bundle, device: str | None) -> tuple[Model, Path]:
    """The model, and its ONNX file."""
    if isinstance(model, Bundle) or Path(model).is_dir():
        bundle = Bundle.open(model)
        interface = graph_interface(bundle)
        return GraphView(open_model(bundle, device), interface), bundle.folder / SOURCE
    if device is not None:
        raise TvmsegError("a device runs bundles, not ONNX files; compile the model for it first")
    return ReferenceModel(read_model(model)), Path(model)


def check_labels(sample: Sample, shape: tuple[int, ...]) -> None:
    if sample.truth is None:
        raise TvmsegError(f"{sample.name} has no truth; give labelled data, as docs/data.md shows")
    if sample.truth.shape != shape:
        raise TvmsegError(
            f"the model's scores have shape {shape} and the truths {sample.truth.shape}; "
            "evaluate a model whose output has its input's shape"
        )
