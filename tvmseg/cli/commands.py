"""Each command parses its arguments, calls the Python API and shows the result."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tvmseg
from tvmseg.cli import show, show_benchmark
from tvmseg.cli.options import (
    DATA_HELP,
    Batch,
    BundleArgument,
    Device,
    InputOption,
    Json,
    Layers,
    MaskOption,
    ModelArgument,
    OptionalData,
    PrecisionOption,
    Records,
    TargetOption,
    Threads,
    app,
)
from tvmseg.errors import TvmsegError


@app.command()
def compile(
    model: ModelArgument = None,
    target: TargetOption = "host",
    c: Annotated[
        int | None, Option("--c", help="The built-in model's frequencies.", show_default="512")
    ] = None,
    layers: Layers = None,
    precision: PrecisionOption = None,
    out: Annotated[
        Path | None, Option(help="The bundle's folder.", show_default="build/MODEL-TARGET")
    ] = None,
    prefix: Annotated[str, Option(help="Starts every name in model.h.")] = "tvmseg",
    input: InputOption = "float32",
    mask: MaskOption = "bytes",
    batch: Batch = 1,
    threads: Threads = 1,
    records: Records = None,
    tuned: Annotated[bool, Option(help="Follow the tuning records.")] = True,
    json: Json = False,
) -> None:
    """Compile a model into a bundle for one processor."""
    bundle = tvmseg.compile(
        model,
        target,
        precision,
        out,
        c=c,
        layers=layers,
        prefix=prefix,
        input=input,
        mask=mask,
        batch=batch,
        threads=threads,
        records=records,
        tuned=tuned,
    )
    report = {"bundle": bundle.folder, **dict(bundle.manifest), "tuning": bundle.build_log.tuning}
    show.as_json(report) if json else show.bundle(bundle)


@app.command()
def verify(
    bundle: BundleArgument, data: OptionalData = None, device: Device = None, json: Json = False
) -> None:
    """Execute a bundle's machine code and compare it with its source model."""
    report = tvmseg.verify(bundle, data or (), device=device)
    show.as_json(report) if json else show.verification(report)
    if not report.passed:
        failed = [
            check.name + f", in the output {check.output!r}" * report.has_several_outputs
            for check in report.checks
            if not check.passed
        ] or [str(report.invalid_inputs)]
        way_out = "try --precision f32" if report.precision == "int8" else "do not deploy it"
        raise TvmsegError(f"{bundle} does not match its source model on {failed[0]}; {way_out}")


@app.command()
def run(
    bundle: BundleArgument,
    out: Annotated[Path, Option(help="The folder for the masks and pictures.")],
    data: OptionalData = None,
    pictures: Annotated[bool, Option(help="Draw each input beside its result.")] = True,
    device: Device = None,
    json: Json = False,
) -> None:
    """Segment inputs, and write each one's mask and picture."""
    report = tvmseg.run(bundle, data or (), out=out, pictures=pictures, device=device)
    show.as_json(report) if json else show.segmentation(report, out)


@app.command()
def evaluate(
    model: Annotated[Path, Argument(help="A bundle or an ONNX file.")],
    data: Annotated[list[Path], Argument(help=f"{DATA_HELP} They need truths.")],
    split: Annotated[
        str | None,
        Option(help="Only the training, validation or test split of the model's own data."),
    ] = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Measure average precision on labelled data."""
    report = tvmseg.evaluate(model, data, split=split, device=device)
    show.as_json(report) if json else show.evaluation(report)


@app.command()
def bench(
    bundle: BundleArgument,
    data: OptionalData = None,
    peers: Annotated[bool, Option("--peers", help="Race other engines on the same model.")] = False,
    roofline: Annotated[bool, Option(help="Hold each kernel against the machine's peaks.")] = True,
    device: Device = None,
    json: Json = False,
) -> None:
    """Time a bundle or, under emulation, count its instructions."""
    report = tvmseg.bench(bundle, data or (), peers=peers, roofline=roofline, device=device)
    show.as_json(report) if json else show_benchmark.benchmark(report)


@app.command()
def selftest(
    bundle: BundleArgument,
    data: OptionalData = None,
    out: Annotated[
        Path | None, Option(help="The program to write.", show_default="BUNDLE-selftest")
    ] = None,
    json: Json = False,
) -> None:
    """Make a static program that checks and times a bundle on a bare board."""
    report = tvmseg.selftest(bundle, data or (), out=out)
    show.as_json(report) if json else show.self_test(report)


@app.command()
def runtime(
    target: TargetOption = "host",
    out: Annotated[
        Path | None, Option(help="The folder to write.", show_default="build/tvm-runtime-TARGET")
    ] = None,
    json: Json = False,
) -> None:
    """Build TVM's runtime library and headers, with which C++ loads model.so."""
    report = tvmseg.tvm_runtime(target, out)
    show.as_json(report) if json else show.tvm_runtime(report)


@app.command()
def inspect(
    bundle: BundleArgument,
    ir: Annotated[bool, Option("--ir", help="Print the final Relax and TIR instead.")] = False,
    after: Annotated[str | None, Option(help="Print the IR after this pass instead.")] = None,
    json: Json = False,
) -> None:
    """Show what each pass removed and what each kernel costs."""
    report = tvmseg.inspect(bundle)
    if ir or after:
        text = report.ir(after)
        show.as_json({"ir": text}) if json else print(text)
    elif json:
        show.as_json(report, exclude={"passes": {"__all__": {"ir"}}})
    else:
        show.inspection(report)


@app.command()
def targets(json: Json = False) -> None:
    """List the processors that can be compiled for."""
    show.as_json(tvmseg.targets()) if json else show.targets(tvmseg.targets())
