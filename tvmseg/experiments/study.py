"""`tvmseg.study`: train every size on one data set, compile and time each, and report."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np

from tvmseg.compilation import compile
from tvmseg.data import Sample, Samples
from tvmseg.data.dataset import Dataset, preprocessing_in
from tvmseg.data.split import Split, split_by_sequence
from tvmseg.data.wishes import Wishes
from tvmseg.errors import TvmsegError
from tvmseg.experiments import report
from tvmseg.experiments.figures import draw_masks, draw_panels
from tvmseg.experiments.masks import compare_masks
from tvmseg.experiments.results import ModelRow, Study
from tvmseg.files import check_folder, move_files, whole_file
from tvmseg.model.compressed import Compressed
from tvmseg.model.compression import compress
from tvmseg.model.limits import PAPERS_C, PAPERS_LAYERS, check_network, check_seed, sizes_for
from tvmseg.model.recipe import TrainingOptions
from tvmseg.model.scoring import tally_mean_mask
from tvmseg.model.trainer import Outcome, Trainer, check_positives
from tvmseg.model.training_data import Data, is_simulated, note_gaps, samples_in
from tvmseg.model.work_folder import digest, work_folder
from tvmseg.progress import note, working
from tvmseg.reports.race import Contender, race
from tvmseg.runtime.local import LocalModel, load
from tvmseg.target import load_target

SHOWN_SAMPLES = 16
"""So many test samples are timed in turn, and one of them is drawn."""
FILES = (
    report.MASK_TABLE,
    report.MODEL_TABLE,
    report.MASK_FIGURE,
    report.PANEL_FIGURE,
    report.REPORT,
)
Size = tuple[int, int]


def study(
    data: Data = (),
    *,
    out: str | Path = "study",
    c: Sequence[int] = (),
    layers: Sequence[int] = (),
    seed: int = 0,
    recipe: str = "default",
    epochs: int | None = None,
    mirror: bool | None = None,
    precision: str | None = None,
    shape: Sequence[int] | None = None,
    cell_size: float | None = None,
    normalise: bool | None = None,
) -> Study:
    """Write the paper's tables and figures for `data`, and its models, into the folder `out`.

    `c` and `layers` are the paper's by default. The same call resumes after a kill.
    """
    for size in product(c or PAPERS_C, layers or PAPERS_LAYERS):
        check_network(*size)
    check_seed(seed)
    out, seed, options = Path(out), int(seed), TrainingOptions(recipe, epochs, mirror)
    target = load_target("host")
    chosen = target.choose_precision(precision)
    _check_destination(out)
    samples = samples_in(data, Wishes.of(shape, cell_size, normalise), seed)
    note_gaps(split := split_by_sequence(samples, seed))
    sizes = sizes_for(c, layers, next(iter(samples)).tensor.shape)
    largest, _ = sizes[-1]
    trainer = Trainer(samples, preprocessing_in(samples), split, options, seed)

    job = (
        digest(samples.fingerprint(), seed, largest, options)
        if isinstance(samples, Dataset)
        else None
    )
    with work_folder(out / report.REPORT, job) as folder:
        compressed = compress(samples, split, largest, folder)
        check_positives(compressed, split, samples)
        with working("Scoring the mean training mask"):
            baseline = tally_mean_mask(compressed, split.training, split.test).average_precision()
        if baseline is None:
            raise TvmsegError(
                f"the test split of {samples} has no labelled positive cell; "
                "add sequences that have positives, or try another seed"
            )
        outcomes = {size: _trained(trainer, compressed, size) for size in sizes}
        models = {size: _compiled(folder, size, chosen) for size in sizes}
        shown = _shown(samples, split, compressed)
        times = race(
            [Contender(model, [each.tensor for each in shown]) for model in models.values()]
        )
        found = Study(
            *(out / report.REPORT, str(samples), is_simulated(samples)),
            *(compressed.shape, trainer.preprocessing),
            *split.sizes,
            recipe=recipe,
            seed=seed,
            target=target.description,
            precision=chosen,
            masks=compare_masks(compressed),
            models=[_row(*pair, each) for pair, each in zip(outcomes.items(), times, strict=True)],
            mean_mask_average_precision=baseline,
        )
        with working("Drawing"):
            _draw(found, compressed, shown, models, folder)
        report.write_report(found, folder)
        _check_destination(out)
        move_files([*map(_model_file, sizes), *FILES], folder, out)
    return found


def _check_destination(out: Path) -> None:
    check_folder(out)
    page = out / report.REPORT
    is_ours = page.is_file() and page.read_bytes().startswith(report.TITLE.encode())
    clashes = [
        *filter(os.path.lexists, map(out.joinpath, FILES)),
        *out.glob(_model_file(("*", "*"))),
    ]
    if clashes and not is_ours:
        raise TvmsegError(f"{clashes[0]} is no part of a study; move it, or choose another folder")


def _model_file(size: tuple[object, object]) -> str:
    return f"models/c{size[0]}-layers{size[1]}.onnx"


def _trained(trainer: Trainer, data: Compressed, size: Size) -> Outcome:
    model = data.folder / _model_file(size)
    noted = model.with_suffix(".json")
    if noted.is_file() and model.is_file():
        return Outcome(**json.loads(noted.read_text()))
    note(f"c = {size[0]}, {size[1]} layers:")
    outcome = trainer.train(data.keeping(size[0]), size[1], model)
    with whole_file(noted) as staged:
        staged.write_text(json.dumps(asdict(outcome)))
    return outcome


def _compiled(folder: Path, size: Size, precision: str) -> LocalModel:
    return load(
        compile(folder / _model_file(size), "host", precision, folder / "bundle", tuned=False)
    )


def _shown(samples: Samples, split: Split, data: Compressed) -> list[Sample]:
    """Spread over the test samples that have positives."""
    rows = np.flatnonzero(split.test & data.has_positives)
    flags = np.zeros(len(samples), bool)
    flags[rows[np.linspace(0, len(rows) - 1, SHOWN_SAMPLES).astype(int)]] = True
    return list(samples.only(flags))


def _row(size: Size, outcome: Outcome, times: np.ndarray) -> ModelRow:
    test, validation = outcome.test_average_precision, outcome.validation_average_precision
    assert test is not None and validation is not None
    return ModelRow(
        *size, test, validation, float(np.median(times)), outcome.weights, outcome.epochs
    )


def _draw(
    found: Study,
    data: Compressed,
    shown: list[Sample],
    models: dict[Size, LocalModel],
    folder: Path,
) -> None:
    sizes = sorted({row.c for row in found.masks} | {row.c for row in found.models})
    draw_masks(data, sizes).savefig(folder / report.MASK_FIGURE)
    ranked = sorted(found.models, key=lambda row: (row.c, row.validation_average_precision))
    best = {row.c: row.layers for row in ranked}
    sample = sorted(shown, key=lambda each: np.asarray(each.truth).sum())[len(shown) // 2]
    panels = draw_panels(data, sample, {size: models[size] for size in best.items()})
    panels.savefig(folder / report.PANEL_FIGURE)
