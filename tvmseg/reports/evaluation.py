"""How well a bundle or an ONNX model segments labelled data."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tvmseg.data import Sample, Samples, read_samples
from tvmseg.data.dataset import check_suit
from tvmseg.data.split import SPLITS, fingerprint_of
from tvmseg.data.sweep import Sweep
from tvmseg.data.tensor import Tensor
from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import read_model
from tvmseg.onnx_metadata import read_metadata, unpacked
from tvmseg.preprocessing import Preprocessing
from tvmseg.progress import track
from tvmseg.reports.batching import read_for, segment_each
from tvmseg.reports.inputs import Paths
from tvmseg.reports.layout import GraphView, encoded_samples, graph_interface
from tvmseg.reports.reference import ReferenceModel
from tvmseg.reports.restoring import Segmented
from tvmseg.reports.score_counts import ScoreCounts, labelled_cells
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.devices import open_model
from tvmseg.runtime.model import Model

MOST_SOURCES = 16


@dataclass(frozen=True)
class SourceScore:
    name: str
    samples: int
    average_precision: float | None
    """None if none of its labelled cells is positive."""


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
    sources: list[SourceScore]
    """Of each folder or stack directly below the data's own, if there are a few."""


def evaluate(
    model: str | Path | Bundle,
    data: Paths | Samples,
    *,
    split: str | None = None,
    device: str | None = None,
) -> Evaluation:
    """`model` is a bundle, or an ONNX file for ONNX Runtime to run.

    With `split`, `data` is what the model was trained from, and only that split of it is scored.
    """
    if split not in (None, *SPLITS):
        raise TvmsegError(f"there is no split {split!r}; choose {', '.join(SPLITS)}")
    segment, onnx_file = _open(model, device)
    with segment:
        if "scores" not in segment.results:
            raise TvmsegError(
                "the model does not end in a threshold; export it with one to evaluate it"
            )
        samples, batch = read_for(partial(_read, data), segment.input, onnx_file)
        if split is not None:
            samples = _split_of(samples, split, onnx_file)
        return _evaluate(segment, samples, batch)


def _evaluate(segment: Model, samples: Samples, batch: int) -> Evaluation:
    pooled, confusion, nearest = ScoreCounts(), np.zeros(4, np.int64), np.inf
    sources, sizes = defaultdict[str, ScoreCounts](ScoreCounts), defaultdict[str, int](int)
    tracked = track(encoded_samples(samples, segment.encoding), "Evaluating")
    for sample, mask, scores in _in_own_geometry(segment, tracked, batch):
        pooled.add(sample, scores)
        truth, predicted = labelled_cells(sample, mask)
        confusion += np.bincount(2 * truth + predicted, minlength=4)
        nearest = min(nearest, _nearest_vehicle(sample))
        source, is_below, _ = sample.name.partition("/")
        sizes[source := source if is_below else "."] += 1
        if len(sizes) <= MOST_SOURCES:
            sources[source].add(sample, scores)

    _, false_alarms, misses, hits = confusion.tolist()
    average_precision = pooled.average_precision()
    if average_precision is None:
        raise no_positives(samples, nearest)
    names = sizes if 1 < len(sizes) <= MOST_SOURCES else {}
    return Evaluation(
        average_precision=average_precision,
        precision=hits / max(hits + false_alarms, 1),
        recall=hits / (hits + misses),
        iou=hits / (hits + misses + false_alarms),
        samples=len(samples),
        labelled_cells=int(confusion.sum()),
        positive_cells=hits + misses,
        executed_on=segment.place,
        sources=[SourceScore(n, sizes[n], sources[n].average_precision()) for n in names],
    )


def _in_own_geometry(
    segment: Model, samples: Iterable[Sample], batch: int
) -> Iterator[tuple[Sample, np.ndarray, np.ndarray]]:
    """Each sample, mask and scores. A stretched tensor is held against its labels as drawn."""
    for sample, results in segment_each(segment, samples, batch, scores=True):
        mask, scores = results[segment.main], results[-1]
        if not np.isfinite(scores).all():
            raise TvmsegError(f"the scores of {sample.place} are not finite; check the model")
        check_labels(sample, scores.shape)
        own, whole = sample.origin and sample.origin.recording, Segmented([sample], [results])
        if isinstance(own, Tensor) and whole.is_reshaped:
            sample = replace(sample, truth=own.truth, labelled=own.labelled)
            mask, scores = whole.mask(segment.main), whole.result(-1)
        yield sample, mask, scores


def _nearest_vehicle(sample: Sample) -> float:
    sweep = sample.origin and sample.origin.recording
    if not isinstance(sweep, Sweep) or sweep.boxes is None:
        return np.inf
    return float(np.hypot(*sweep.boxes[:, :2].T).min(initial=np.inf))


def no_positives(samples: Samples, nearest_vehicle: float = np.inf) -> TvmsegError:
    if np.isfinite(nearest_vehicle):
        return TvmsegError(
            f"no vehicle in {samples} lies inside the labelled part of the model's grid (the "
            f"nearest is {nearest_vehicle:.0f} m away), so there is nothing to score; "
            "give other sweeps, or train with a larger --cell-size"
        )
    return TvmsegError(
        f"no labelled cell is positive in {samples}; give data in which there is an object"
    )


def _read(data: Paths | Samples, preprocessing: Preprocessing) -> Samples:
    if isinstance(data, Samples):
        return check_suit(data, preprocessing)
    return read_samples(data, preprocessing)


def _split_of(samples: Samples, split: str, onnx_file: Path) -> Samples:
    metadata = read_metadata(read_model(onnx_file))
    if metadata is None or (history := metadata.history) is None:
        raise TvmsegError("the model does not say how its data was split; leave the split out")
    codes = unpacked(history.splits)
    if len(codes) != len(samples) or fingerprint_of(samples) != history.fingerprint:
        raise TvmsegError(
            f"{samples} is not what the model was trained from, so it has no {split} split; "
            "give the same data in the same order, or leave the split out"
        )
    return samples.only(codes == 1 + SPLITS.index(split))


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
        raise TvmsegError(f"{sample.place} has no truth; give labelled data, as docs/data.md shows")
    if sample.truth.shape != shape:
        raise TvmsegError(
            f"the model's scores have shape {shape} and the truths {sample.truth.shape}; "
            "evaluate a model whose output has its input's shape"
        )
