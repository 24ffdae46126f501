"""`tvmseg train` and `tvmseg study`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import tvmseg
from tvmseg.cli import show
from tvmseg.cli.data_options import CellSize, Normalise, Shape, sides
from tvmseg.cli.lists import numbers
from tvmseg.cli.options import Json, OptionalData, PrecisionOption, app
from tvmseg.cli.tables import table

if TYPE_CHECKING:
    from tvmseg.experiments.results import Study
    from tvmseg.model.training import TrainingReport

Seed = Annotated[int, Option(help="The same seed and data give the same splits and model.")]
RecipeOption = Annotated[str, Option(help="default, or paper for the paper's own training.")]
Epochs = Annotated[int | None, Option(help="At most so many.", show_default="to suit the size")]
Mirror = Annotated[
    bool | None,
    Option("--mirror/--no-mirror", help="Mirror samples at random.", show_default="for grids"),
]


@app.command()
def train(
    data: OptionalData = None,
    c: Annotated[
        int | None, Option("--c", help="How many frequencies to keep.", show_default="512")
    ] = None,
    layers: Annotated[int | None, Option(help="2 or 3 dense layers.", show_default="2")] = None,
    out: Annotated[Path, Option(help="The ONNX file to write.")] = Path("model.onnx"),
    start: Annotated[
        str | None, Option("--from", help="Fine-tune this ONNX model, or `builtin`.")
    ] = None,
    seed: Seed = 0,
    recipe: RecipeOption = "default",
    epochs: Epochs = None,
    mirror: Mirror = None,
    shape: Shape = None,
    cell_size: CellSize = None,
    normalise: Normalise = None,
    json: Json = False,
) -> None:
    """Train a segmenter and export it as plain ONNX. The same command again resumes."""
    report = tvmseg.train(
        data or (),
        c=c,
        layers=layers,
        out=out,
        start=start,
        seed=seed,
        recipe=recipe,
        epochs=epochs,
        mirror=mirror,
        shape=sides(shape),
        cell_size=cell_size,
        normalise=normalise,
    )
    show.as_json(report) if json else _show_training(report)


@app.command()
def study(
    data: OptionalData = None,
    out: Annotated[Path, Option(help="The folder for the report and the models.")] = Path("study"),
    c: Annotated[
        str | None, Option("--c", help="The sizes to train.", show_default="64,128,…,2048")
    ] = None,
    layers: Annotated[str, Option(help="The depths to train.")] = "2,3",
    seed: Seed = 0,
    recipe: RecipeOption = "default",
    epochs: Epochs = None,
    mirror: Mirror = None,
    precision: PrecisionOption = None,
    shape: Shape = None,
    cell_size: CellSize = None,
    normalise: Normalise = None,
    json: Json = False,
) -> None:
    """Repeat the paper's experiments on a data set. The same command again resumes."""
    report = tvmseg.study(
        data or (),
        out=out,
        c=() if c is None else numbers("--c", c),
        layers=numbers("--layers", layers),
        precision=precision,
        seed=seed,
        recipe=recipe,
        epochs=epochs,
        mirror=mirror,
        shape=sides(shape),
        cell_size=cell_size,
        normalise=normalise,
    )
    show.as_json(report) if json else _show_study(report)


def _show_training(report: TrainingReport) -> None:
    takes = f", for {report.preprocessing}" if report.preprocessing else ""
    print(f"Wrote {report.model}: c = {report.c}, {report.layers} layers{takes}.")
    kept = (
        f"epoch {report.best_epoch}" if report.best_epoch else "the starting model, better than all"
    )
    print(f"Kept {kept} of {report.epochs}, from {report.training_samples:,} samples.")
    print(
        f"Average precision: {show.score(report.validation_average_precision)} on "
        f"{report.validation_samples:,} validation samples, "
        f"{show.score(report.test_average_precision)} on {report.test_samples:,} test samples."
    )


def _show_study(report: Study) -> None:
    from tvmseg.experiments.report import mask_table, model_table

    print("Table I: the mean squared error of the rebuilt test inputs.")
    table(*mask_table(report))
    print(f"Table II: on {report.test_samples:,} {'simulated ' * report.simulated}test samples.")
    table(*model_table(report))
    print(f"Wrote {report.report}, with CSV, figures and models beside it.")
