"""One model from a compressed data set: fit, choose the threshold, score, export."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from tvmseg.data import Samples
from tvmseg.data.split import Split, fingerprint_of
from tvmseg.errors import TvmsegError
from tvmseg.model.compressed import Compressed
from tvmseg.model.export import export_onnx
from tvmseg.model.fitting import Fit, fit
from tvmseg.model.history import marks_of, remembered
from tvmseg.model.recipe import TrainingOptions
from tvmseg.model.scoring import tally_model
from tvmseg.model.segmenter import Segmenter
from tvmseg.model.starting import Start
from tvmseg.model.work_folder import CHECKPOINT, digest
from tvmseg.onnx_metadata import History, packed
from tvmseg.preprocessing import Preprocessing
from tvmseg.progress import working


@dataclass(frozen=True)
class Outcome(Fit):
    weights: int
    threshold: float
    validation_f1: float
    validation_average_precision: float | None
    test_average_precision: float | None
    """None if no labelled cell of the test split is positive."""


@dataclass(frozen=True)
class Trainer:
    """What all models of one data set share."""

    samples: Samples
    preprocessing: Preprocessing | None
    split: Split
    options: TrainingOptions
    seed: int

    def train(
        self, data: Compressed, layers: int, out: Path, start: Start | None = None
    ) -> Outcome:
        recipe = self.options.recipe_for(
            *(len(data.frequencies), layers, int(self.split.training.sum())),
            is_grid=bool(self.preprocessing and self.preprocessing.cell_size),
            is_fine_tuning=start is not None,
        )
        saved = data.folder / f"{digest(recipe, len(data.frequencies), layers)}{CHECKPOINT}"
        with _seeded(self.seed):
            segmenter = (
                start.segmenter if start else Segmenter(data.shape, data.frequencies, layers)
            )
            dense = segmenter.dense
            fitted = fit(dense, data, self.split, recipe, self.seed, saved, is_trained=bool(start))
        with working("Scoring the validation and test splits"):
            validation, test = (
                tally_model(dense, data, flags)
                for flags in (self.split.validation, self.split.test)
            )
        threshold, f1 = validation.best_threshold()
        segmenter.threshold.fill_(threshold)
        history = self.history(data, start) if self.preprocessing else None
        export_onnx(segmenter, out, self.preprocessing, history)
        saved.unlink(missing_ok=True)
        return Outcome(
            **vars(fitted),
            weights=sum(weights.numel() for weights in dense.parameters()),
            threshold=threshold,
            validation_f1=f1,
            validation_average_precision=validation.average_precision(),
            test_average_precision=test.average_precision(),
        )

    def history(self, data: Compressed, start: Start | None = None) -> History:
        marks = marks_of(data)[self.split.training]
        return History(
            fingerprint_of(self.samples),
            packed(self.split.codes),
            packed(remembered(marks, start.marks if start else marks)),
            *data.extremes.tolist(),
        )


def check_positives(data: Compressed, split: Split, samples: Samples) -> None:
    if not data.has_positives[split.training].any():
        raise TvmsegError(
            f"the training split of {samples} has no labelled positive cell; "
            "check the truths, or add samples that have positives"
        )
    if not data.has_positives[split.validation].any():
        raise TvmsegError(
            f"the validation split of {samples} has no labelled positive cell to choose a "
            "threshold with; add sequences that have positives, or try another seed"
        )


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Set PyTorch's global state for training, and give the caller's own back afterwards."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        yield
