"""`tvmseg prepare`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import tvmseg
from tvmseg.cli import show
from tvmseg.cli.data_options import CellSize, Normalise, Shape, sides
from tvmseg.cli.options import Json, OptionalData, app

if TYPE_CHECKING:
    from tvmseg.data.store.preparation import PreparationReport


@app.command()
def prepare(
    out: Annotated[Path, Option(help="The store's folder. The same command again resumes it.")],
    data: OptionalData = None,
    simulated: Annotated[
        int | None, Option(help="How many scenes to simulate.", show_default="20,000 without data")
    ] = None,
    seed: Annotated[int, Option(help="Of the simulated scenes.")] = 0,
    shape: Shape = None,
    cell_size: CellSize = None,
    normalise: Normalise = None,
    like: Annotated[
        Path | None, Option(help="An ONNX model: prepare the data as it takes it.")
    ] = None,
    workers: Annotated[
        int | None, Option(help="How many processes to use.", show_default="one a core")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="tcp://HOST:PORT of a Dask cluster that you trust.")
    ] = None,
    json: Json = False,
) -> None:
    """Turn data into a Zarr store that training streams from."""
    report = tvmseg.prepare(
        data or (),
        out=out,
        simulated=simulated,
        seed=seed,
        shape=sides(shape),
        cell_size=cell_size,
        normalise=normalise,
        like=like,
        workers=workers,
        scheduler=scheduler,
    )
    show.as_json(report) if json else _show(report)


def _show(report: PreparationReport) -> None:
    written = report.samples - report.already_there
    print(
        f"{'Wrote' if written else 'Kept'} {report.store}: "
        f"{_counted(report.samples, 'simulated ' * report.simulated + 'sample')} "
        f"of {report.preprocessing} in {_counted(report.sequences, 'sequence')}, "
        f"{report.bytes / 1e6:,.1f} MB."
    )
    if report.already_there:
        print(f"Already there: {_counted(report.already_there, 'sample')}.")
    if written:
        print(
            f"Prepared {written:,} in {report.seconds:,.1f} s with "
            f"{_counted(report.workers, 'worker')}: {report.samples_per_second:,.0f} a second."
        )
    print(f"Train on it with: tvmseg train {shlex.quote(str(report.store))} --out model.onnx")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
