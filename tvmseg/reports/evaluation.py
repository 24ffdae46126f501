"""How well a bundle or an ONNX model segments labelled data."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

from tvmseg.data import Sample, read_samples
from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import read_model
from tvmseg.progress import track
from tvmseg.reports.batching import read_for, segment_each
from tvmseg.reports.inputs import Paths
from tvmseg.reports.reference import ReferenceModel
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.devices import open_model
from tvmseg.runtime.model import Model

# Scores are counted by their leading bits, so memory does not grow with the data. Scores that
# agree to one part in 8,000 then tie, which moves average precision by about 0.0001 at most.
DROPPED_BITS = 10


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


def evaluate(model: str | Path | Bundle, data: Paths, *, device: str | None = None) -> Evaluation:
    """`model` is a bundle, or an ONNX file for ONNX Runtime to run."""
    segment, onnx_file = _open(model, device)
    with segment:
        return _evaluate(segment, onnx_file, data)


def _evaluate(segment: Model, onnx_file: Path, data: Paths) -> Evaluation:
    if "scores" not in segment.results:
        raise TvmsegError(
            "the model does not end in a threshold; export it with one to evaluate it"
        )
    samples, batch = read_for(partial(read_samples, data), segment.input, onnx_file)
    score_counts = np.zeros((2, 1 << (32 - DROPPED_BITS)), np.int64)
    confusion = np.zeros(4, np.int64)
    for sample, results in segment_each(segment, track(samples, "Evaluating"), batch, scores=True):
        mask, scores = results[segment.main], results[-1]
        if not np.isfinite(scores).all():
            raise TvmsegError(f"the scores of {sample.name} are not finite; check the model")
        truth, labelled = _labels(sample, scores.shape)
        bins = scores[labelled].view(np.uint32) >> DROPPED_BITS
        np.add.at(score_counts, (truth, bins), 1)
        confusion += np.bincount(2 * truth + mask[labelled], minlength=4)

    _, false_alarms, misses, hits = confusion.tolist()
    if not hits + misses:
        raise TvmsegError("no labelled cell is positive; give data in which there is an object")
    truths, bins = np.nonzero(score_counts)
    scores = (bins.astype(np.uint32) << DROPPED_BITS).view(np.float32)
    weights = score_counts[truths, bins]
    return Evaluation(
        average_precision=float(average_precision_score(truths, scores, sample_weight=weights)),
        precision=hits / max(hits + false_alarms, 1),
        recall=hits / (hits + misses),
        iou=hits / (hits + misses + false_alarms),
        samples=len(samples),
        labelled_cells=int(confusion.sum()),
        positive_cells=hits + misses,
        executed_on=segment.place,
    )


def _open(model: str | Path | Bundle, device: str | None) -> tuple[Model, Path]:
    """The model, and its ONNX file."""
    if isinstance(model, Bundle) or Path(model).is_dir():
        return open_model(Bundle.open(model), device), Path(model, SOURCE)
    if device is not None:
        raise TvmsegError("a device runs bundles, not ONNX files; compile the model for it first")
    return ReferenceModel(read_model(model)), Path(model)


def _labels(sample: Sample, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The truth of the labelled cells as 0 and 1, and which cells those are."""
    if sample.truth is None:
        raise TvmsegError(f"{sample.name} has no truth; give labelled data, as docs/data.md shows")
    if sample.truth.shape != shape:
        raise TvmsegError(
            f"the model's scores have shape {shape} and the truths {sample.truth.shape}; "
            "evaluate a model whose output has its input's shape"
        )
    labelled = np.ones(shape, bool) if sample.labelled is None else sample.labelled
    return sample.truth[labelled].astype(np.intp), labelled
