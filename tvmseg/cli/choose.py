"""The `choose` command, and its result as text."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import tvmseg
from tvmseg.choosing.budget import memory_text
from tvmseg.cli import show
from tvmseg.cli.lists import numbers, words
from tvmseg.cli.options import (
    DATA_HELP,
    Device,
    InputOption,
    Json,
    MaskOption,
    TargetOption,
    Threads,
    app,
)
from tvmseg.cli.tables import table
from tvmseg.errors import TvmsegError

if TYPE_CHECKING:
    from tvmseg.choosing.report import Candidate, Choice


@app.command()
def choose(
    data: Annotated[
        list[Path] | None,
        Argument(help=f"{DATA_HELP} They need truths. Without any, simulated scenes."),
    ] = None,
    target: TargetOption = "host",
    device: Device = None,
    latency: Annotated[
        str | None, Option(help="The budget for a call on the slowest input, such as 200us.")
    ] = None,
    steps: Annotated[
        str | None, Option(help="The same under emulation: instructions or packets, such as 80k.")
    ] = None,
    memory: Annotated[
        str | None, Option(help="The budget for the weights and workspace, such as 4MiB.")
    ] = None,
    c: Annotated[
        str | None, Option("--c", help="Frequencies to keep.", show_default="64,128,...,2048")
    ] = None,
    layers: Annotated[str | None, Option(help="Depths to compare.", show_default="2,3")] = None,
    precision: Annotated[
        str | None, Option(help="Any of f32,f16,int8.", show_default="those that the target has")
    ] = None,
    models: Annotated[
        list[Path] | None, Option(help="ONNX files to compare, in place of the built-in models.")
    ] = None,
    train: Annotated[
        bool, Option("--train", help="Train each size on the data, and score on a part held out.")
    ] = False,
    tie: Annotated[
        float, Option(help="Average precisions this close are equal, and the faster wins.")
    ] = 0.005,
    input: InputOption = "float32",
    mask: MaskOption = "bytes",
    threads: Threads = 1,
    records: Annotated[Path | None, Option(help="A folder of tuning records.")] = None,
    out: Annotated[
        Path | None,
        Option(help="The folder for the plot and the bundle.", show_default="build/choice-TARGET"),
    ] = None,
    json: Json = False,
) -> None:
    """Find the most accurate c, depth and precision within a latency and a memory budget."""
    # An option takes one value, so the rest of `--models *.onnx` arrives among the data.
    strays = [path for path in data or () if path.suffix.lower() == ".onnx"]
    report = tvmseg.choose(
        [path for path in data or () if path not in strays],
        target,
        latency=latency,
        steps=steps,
        memory=memory,
        c=() if c is None else numbers("--c", c),
        layers=() if layers is None else numbers("--layers", layers),
        precision=() if precision is None else words("--precision", precision),
        models=[*(models or ()), *strays],
        train=train,
        tie=tie,
        input=input,
        mask=mask,
        threads=threads,
        records=records,
        device=device,
        out=out,
    )
    show.as_json(report) if json else _show(report)
    if nearest := report.nearest:
        raise TvmsegError(
            f"nothing fits {report.budget_text}; the nearest is {nearest.name}, which needs "
            f"{nearest.costs_text(report.unit)}; raise the budget, or try a smaller c"
        )


def _show(report: "Choice") -> None:
    print(f"Code for {report.target}, run on {report.executed_on}: {report.models}.")
    costs = f"median {report.unit}", f"slowest {report.unit}"
    table(
        ("model", "precision", "verdict", "average precision", *costs, "memory"),
        (_row(each, report) for each in report.candidates),
        text_columns=3,
    )
    print(f"Average precision is that of each bundle, on {report.scored_on}.")
    if report.unit != "µs":
        print("An emulator counts work. It says nothing of a device's time.")
    if (best := report.best) and best.measured:
        tensors = memory_text(best.measured.tensor_bytes)
        print(f"Memory is weights and workspace. Your input and outputs take {tensors} more.")
        within = f" within {report.budget_text}" if report.budget_text else ""
        print(
            f"The best{within} is {best.name}: average precision "
            f"{best.measured.average_precision:.3f}, {best.costs_text(report.unit)}."
        )
        if report.tied:
            print(f"It is the fastest of those tied within {report.tie:g} of the most accurate.")
        print(f"Check it with: tvmseg verify {shlex.quote(str(report.bundle))}")
        print(f"Compile it again with: {report.command}")
    print(f"The plot is {report.plot}.")


def _row(candidate: "Candidate", report: "Choice") -> tuple[object, ...]:
    tuned = ", tuned" * bool(candidate.measured and candidate.measured.is_tuned)
    start = candidate.model, candidate.precision + tuned, _verdict(candidate, report)
    memory = memory_text(candidate.memory_bytes)
    if (figures := candidate.measured) is None:
        return *start, "", "", "", f"> {memory}"
    return *start, f"{figures.average_precision:.3f}", figures.median, figures.slowest, memory


def _verdict(candidate: "Candidate", report: "Choice") -> str:
    if candidate == report.best:
        return "BEST"
    if not candidate.fits:
        faults = {"slow": candidate.too_slow, "large": candidate.too_large}
        return "too " + ", ".join(fault for fault, is_so in faults.items() if is_so)
    return "tied" if candidate.name in report.tied else "fits"
