"""From data to a trained ONNX model: split, compress, fit, choose the threshold, export."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from tvmseg.data import Sample, Samples, read_samples, simulated_samples
from tvmseg.data.readers import READERS
from tvmseg.data.readers.sources import readers_for
from tvmseg.data.split import Split, split_by_sequence
from tvmseg.errors import TvmsegError
from tvmseg.files import staging_folder, writing
from tvmseg.model.compression import Compressed, compress
from tvmseg.model.export import export_onnx
from tvmseg.model.fitting import fit
from tvmseg.model.limits import check_network, check_seed
from tvmseg.model.recipe import general_recipe, simulated_recipe
from tvmseg.model.segmenter import Segmenter
from tvmseg.model.threshold import best_threshold
from tvmseg.progress import note

SIMULATED_SCENES = 16_000
POOR_F1 = 0.25


@dataclass(frozen=True)
class TrainingReport:
    model: str
    simulated: bool
    shape: tuple[int, ...]
    c: int
    layers: int
    weights: int
    seed: int
    samples: int
    training_samples: int
    validation_samples: int
    epochs: int
    best_epoch: int
    validation_loss: float
    threshold: float
    validation_f1: float
    validation_average_precision: float


def train(
    data: Iterable[str | Path] | Iterable[Sample] = (),
    *,
    c: int = 512,
    layers: int = 2,
    out: str | Path,
    seed: int = 0,
) -> TrainingReport:
    """Train on files, folders or samples, or on simulated scenes if there are none.

    The model appears at `out` whole or not at all.
    """
    check_network(c, layers)
    check_seed(seed)
    c, layers, seed, out = int(c), int(layers), int(seed), Path(out)
    given = _samples_in(data)
    _check_writable(out)
    samples = simulated_samples(SIMULATED_SCENES, seed, training=True) if given is None else given
    split = split_by_sequence(samples, seed)
    if len(set(samples.sequences)) == 1:
        note("The data is one sequence, so its last tenth validates; scores may be optimistic.")
    compressed = compress(samples, split, c, "Simulating scenes" if given is None else "Reading")
    _check_positives(compressed, split)

    recipe = simulated_recipe(c) if given is None else general_recipe(c)
    with _torch_state(seed, recipe.threads):
        segmenter = Segmenter(compressed.shape, compressed.frequencies, layers)
        fitted = fit(segmenter.dense, compressed, split, recipe)
        point = best_threshold(segmenter, compressed, np.flatnonzero(split.validation))
    if point.f1 < POOR_F1:
        note(f"The model is poor (validation F1 {point.f1:.2f}); try more sequences or a larger c.")
    segmenter.threshold.fill_(point.threshold)
    export_onnx(segmenter, out, getattr(samples, "preprocessing", None))
    return TrainingReport(
        model=str(out),
        simulated=given is None,
        shape=compressed.shape,
        c=c,
        layers=layers,
        weights=sum(weights.numel() for weights in segmenter.parameters()),
        seed=seed,
        samples=len(samples),
        training_samples=int(split.training.sum()),
        validation_samples=int(split.validation.sum()),
        epochs=fitted.epochs,
        best_epoch=fitted.best_epoch,
        validation_loss=fitted.validation_loss,
        threshold=point.threshold,
        validation_f1=point.f1,
        validation_average_precision=point.average_precision,
    )


@contextmanager
def _torch_state(seed: int, threads: int | None) -> Iterator[None]:
    """Set PyTorch's global state for training, and give the caller's own back afterwards."""
    threads_before = torch.get_num_threads()
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        torch.set_num_threads(threads or threads_before)
        try:
            yield
        finally:
            torch.set_num_threads(threads_before)


def _samples_in(data: Iterable[str | Path] | Iterable[Sample]) -> Samples | None:
    if isinstance(data, Samples):
        return data
    items = [data] if isinstance(data, str | Path) else list(data)
    paths = [item for item in items if isinstance(item, str | Path)]
    samples = [item for item in items if isinstance(item, Sample)]
    if len(items) not in (len(paths), len(samples)):
        raise TvmsegError("the data is not a list of paths or of Sample objects; give one of those")
    if not items:
        return None
    return read_samples(paths) if paths else Samples.of(samples)


def _check_writable(out: Path) -> None:
    with writing(out):
        is_folder = out.is_dir()
    if is_folder:
        raise TvmsegError(f"{out} is a folder; give the name of a file, such as model.onnx")
    if readers_for(out, READERS):
        raise TvmsegError(f"{out} is the name of a data file; give one such as model.onnx")
    with staging_folder(out):
        pass


def _check_positives(data: Compressed, split: Split) -> None:
    if not data.targets.any(where=split.training[:, None]):
        raise TvmsegError(
            "the training split has no labelled positive cell that the mask can express; "
            "check the truths, or add samples that have positives"
        )
    if not any(data.truth_bits[row].any() for row in np.flatnonzero(split.validation).tolist()):
        raise TvmsegError(
            "the validation split has no labelled positive cell to choose a threshold with; "
            "add sequences that have positives, or try another seed"
        )
