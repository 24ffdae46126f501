"""The `tune` command."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import tvmseg
from tvmseg.cli import show
from tvmseg.cli.lists import numbers
from tvmseg.cli.options import (
    DATA_HELP,
    Batch,
    Device,
    InputOption,
    Json,
    Layers,
    MaskOption,
    ModelArgument,
    PrecisionOption,
    Records,
    TargetOption,
    Threads,
    app,
)
from tvmseg.cli.tables import table
from tvmseg.progress import note

if TYPE_CHECKING:
    from tvmseg.tuning.report import Tuning


@app.command()
def tune(
    model: ModelArgument = None,
    data: Annotated[
        list[Path] | None,
        Argument(help=f"{DATA_HELP} To time the model on; without any, simulated data."),
    ] = None,
    target: TargetOption = "host",
    c: Annotated[
        str | None,
        Option("--c", help="The built-in models to tune, as in 64,512.", show_default="512"),
    ] = None,
    minutes: Annotated[float, Option(help="How long the whole run takes.")] = 10,
    layers: Layers = None,
    precision: PrecisionOption = None,
    device: Device = None,
    records: Records = None,
    plot: Annotated[
        Path | None,
        Option(help="The picture to write.", show_default="build/tuning-TARGET-PRECISION.png"),
    ] = None,
    input: InputOption = "float32",
    mask: MaskOption = "bytes",
    batch: Batch = 1,
    threads: Threads = 1,
    json: Json = False,
) -> None:
    """Find the fastest schedules for a processor. `compile` then uses them."""
    if model and (model.is_dir() or model.suffix.lower() in (".npy", ".npz")):
        data = [model, *(data or ())]
        model = None
    try:
        report = tvmseg.tune(
            *(model, target, precision),
            minutes=minutes,
            c=None if c is None else numbers("--c", c),
            layers=layers,
            data=data or (),
            device=device,
            records=records,
            plot=plot,
            input=input,
            mask=mask,
            batch=batch,
            threads=threads,
        )
    except KeyboardInterrupt:
        note("The trials so far are kept, and the same command resumes from them.")
        raise
    show.as_json(report) if json else _show(report, is_cached=records is None)


def _show(report: Tuning, is_cached: bool) -> None:
    unit = report.unit

    def cost(value: float | None) -> object:
        return "" if value is None else value if unit == "µs" else round(value)

    table(
        ("model", "workload", "choices", f"default {unit}", f"tuned {unit}"),
        (
            (each.name, str(k.site.workload), str(k.site.choices), cost(k.before), cost(k.after))
            for each in report.models
            for k in each.kernels
            if k.site.workload.is_kernel or k.site.choices.made
        ),
        text_columns=3,
    )
    table(
        ("model", "result", "schedules tried", f"default {unit}", f"tuned {unit}", "gain"),
        (
            (
                m.name,
                m.verdict,
                m.schedules + m.resumed,
                cost(m.before),
                cost(m.after),
                f"{m.speedup:.2f}×",
            )
            for m in report.models
        ),
        text_columns=2,
    )
    for each in report.models:
        for reason, count in each.rejected.items():
            print(f"{each.name}: a candidate was left out because {reason} ({count}×).")
    how = "Timed on" if unit == "µs" else "Counted, not timed, under"
    print(f"{how} {report.measured_on}, with {report.models[0].inputs}. Drew {report.plot}.")
    option = "" if is_cached else f" --records {shlex.quote(str(report.records))}"
    print(f"The records are in {report.records}, and `tvmseg compile{option}` uses them.")
