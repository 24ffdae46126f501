"""From data to a trained ONNX model: split, compress, fit, choose the threshold, export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tvmseg.data.dataset import Dataset, preprocessing_in
from tvmseg.data.readers import READERS
from tvmseg.data.readers.sources import readers_for
from tvmseg.data.split import split_by_sequence
from tvmseg.data.wishes import Wishes
from tvmseg.errors import TvmsegError
from tvmseg.files import check_file, writing
from tvmseg.model.builtin import builtin_model
from tvmseg.model.compression import compress
from tvmseg.model.history import marks_of
from tvmseg.model.limits import DEFAULT_C, DEFAULT_LAYERS, check_network, check_seed
from tvmseg.model.recipe import TrainingOptions
from tvmseg.model.starting import Start
from tvmseg.model.trainer import Outcome, Trainer, check_positives
from tvmseg.model.training_data import Data, is_simulated, note_gaps, samples_in
from tvmseg.model.work_folder import digest, work_folder
from tvmseg.preprocessing import Preprocessing
from tvmseg.progress import note

POOR_F1 = 0.25
BUILT_IN = "builtin"


@dataclass(frozen=True)
class TrainingReport(Outcome):
    model: str
    simulated: bool
    shape: tuple[int, ...]
    preprocessing: Preprocessing | None
    c: int
    layers: int
    recipe: str
    seed: int
    samples: int
    training_samples: int
    validation_samples: int
    test_samples: int


def train(
    data: Data = (),
    *,
    c: int | None = None,
    layers: int | None = None,
    out: str | Path,
    seed: int = 0,
    recipe: str = "default",
    epochs: int | None = None,
    mirror: bool | None = None,
    start: str | Path | None = None,
    shape: Sequence[int] | None = None,
    cell_size: float | None = None,
    normalise: bool | None = None,
) -> TrainingReport:
    """Train on files, folders or samples, or on simulated scenes if there are none.

    `start` is a model to fine-tune, or "builtin"; the mask, depth and preprocessing are then its
    own. The model appears at `out` whole or not at all, and the same call resumes after a kill.
    """
    size = DEFAULT_C if c is None else c, DEFAULT_LAYERS if layers is None else layers
    check_network(*size)
    check_seed(seed)
    (kept, depth), seed, out = map(int, size), int(seed), Path(out)
    options, wishes = (
        TrainingOptions(recipe, epochs, mirror),
        Wishes.of(shape, cell_size, normalise),
    )
    _check_writable(out)
    base = None
    if start is not None:
        base = Start.read(builtin_model(kept, depth) if start == BUILT_IN else Path(start))
        kept, depth = _size_of(base, c, layers)
    wanted = wishes.check(base.preprocessing, start) if base else wishes
    samples = samples_in(data, wanted, seed)
    preprocessing = base.preprocessing if base else preprocessing_in(samples)
    note_gaps(split := split_by_sequence(samples, seed))

    job = None
    if isinstance(samples, Dataset):
        job = digest(samples.fingerprint(), seed, kept, base and base.checksum)
    with work_folder(out, job) as folder:
        compressed = compress(samples, split, base.frequencies if base else kept, folder)
        if base:  # Its mask is given, so the first split has decided nothing.
            split = split_by_sequence(samples, seed, np.isin(marks_of(compressed), base.marks))
        check_positives(compressed, split, samples)
        outcome = Trainer(samples, preprocessing, split, options, seed).train(
            compressed, depth, out, base
        )
    if (f1 := outcome.validation_f1) < POOR_F1:
        note(f"The model is poor (validation F1 {f1:.2f}); try more sequences or a larger c.")
    return TrainingReport(
        **vars(outcome),
        model=str(out),
        simulated=is_simulated(samples),
        shape=compressed.shape,
        preprocessing=preprocessing,
        c=kept,
        layers=depth,
        recipe=recipe,
        seed=seed,
        samples=len(samples),
        training_samples=split.sizes[0],
        validation_samples=split.sizes[1],
        test_samples=split.sizes[2],
    )


def _size_of(base: Start, c: int | None, layers: int | None) -> tuple[int, int]:
    own = len(base.frequencies), base.layers
    if any(wish not in (None, fact) for wish, fact in zip((c, layers), own, strict=True)):
        raise TvmsegError(
            f"{base.path} has c = {own[0]} and {own[1]} layers, which fine-tuning keeps; "
            "leave c and layers out"
        )
    return own


def _check_writable(out: Path) -> None:
    if readers_for(out, READERS):
        raise TvmsegError(f"{out} is the name of a data file; give one such as model.onnx")
    with writing(out):
        check_file(out)
