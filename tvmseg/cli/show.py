"""Results as text for people, or as JSON, on standard output."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tvmseg.cli.tables import percent, table

if TYPE_CHECKING:
    from tvmseg.reports.evaluation import Evaluation
    from tvmseg.reports.inspection import Inspection
    from tvmseg.reports.segmentation import Segmentation
    from tvmseg.reports.self_test import SelfTest
    from tvmseg.reports.verification import Verification
    from tvmseg.runtime.build_log import TuningLog
    from tvmseg.runtime.bundle import Bundle
    from tvmseg.runtime.manifest import Manifest
    from tvmseg.runtime.tvm_library import TvmRuntime
    from tvmseg.target import Target


def as_json(report: object, exclude: Any = None) -> None:
    from pydantic_core import to_json

    print(to_json(report, indent=2, exclude=exclude, inf_nan_mode="null").decode())


def score(average_precision: float | None) -> str:
    return "none (no positive cell)" if average_precision is None else f"{average_precision:.3f}"


def bundle(compiled: Bundle) -> None:
    print(f"Wrote {compiled.folder}: {_summary(compiled.manifest)}")
    if log := compiled.build_log.tuning:
        _records_used(log)
    print(f"Check it with: tvmseg verify {shlex.quote(str(compiled.folder))}")


def verification(report: Verification) -> None:
    names = ("inputs", "output") if report.has_several_outputs else ("inputs",)
    table(
        (*names, "count", "flipped", "cell error", "allowed", "RMS error", "allowed", ""),
        (
            (
                *(check.name, repr(check.output)[1:-1])[: len(names)],
                *(check.inputs, percent(check.flipped_share)),
                *(f"{max(check.score_error, check.flip_distance):.1e}", f"{check.allowed:.1e}"),
                *(f"{check.rms_error:.1e}", f"{check.allowed_rms:.1e}"),
                "ok" if check.passed else "FAILED",
            )
            for check in report.checks
        ),
        text_columns=len(names),
    )
    if cost := report.cost:
        print(
            f"Against the float32 mask on {report.checks[0].name}: {percent(cost.flipped_share)} "
            f"of cells flipped, overlap (intersection over union) {cost.overlap:.4f}."
        )
    if cost and cost.average_precision_change is not None:
        print(
            f"Average precision: source model {cost.source_average_precision:.4f}, bundle "
            f"{cost.bundle_average_precision:.4f}, change {cost.average_precision_change:+z.4f}."
        )
    if report.invalid_inputs:
        verb = "refuses" if report.refuses_invalid else "does NOT refuse"
        print(f"It {verb} {report.invalid_inputs}.")
    verdict = "Passed" if report.passed else "FAILED"
    print(f"{verdict}: {report.precision} code for {report.target}, run on {report.executed_on}.")


def segmentation(report: Segmentation, out: Path) -> None:
    others = f"other outputs {len(report.other_outputs)}, " if report.other_outputs else ""
    print(
        f"Segmented {report.inputs} on {report.executed_on}. "
        f"Wrote to {out}: masks {len(report.masks)}, {others}pictures {len(report.pictures)}."
    )


def evaluation(report: Evaluation) -> None:
    print(f"Average precision {report.average_precision:.3f}, run on {report.executed_on}.")
    print(
        f"At the model's threshold: precision {report.precision:.3f}, "
        f"recall {report.recall:.3f}, intersection over union {report.iou:.3f}."
    )
    print(
        f"Samples {report.samples:,}, labelled cells {report.labelled_cells:,}, "
        f"of which {report.positive_cells / report.labelled_cells:.1%} are positive."
    )
    if report.sources:
        rows = ((each.name, each.samples, score(each.average_precision)) for each in report.sources)
        table(("source", "samples", "average precision"), rows)


def self_test(report: SelfTest) -> None:
    print(
        f"Wrote {report.program}: {report.bytes / 1024:,.0f} KiB for {report.target}, "
        f"with {report.vectors} test vectors ({report.inputs})."
    )
    if report.emulator:
        print(
            f"A DSP has no Linux. Run it with: {report.emulator} {shlex.quote(str(report.program))}"
        )
    else:
        print("Copy it to the board and run it. It needs nothing else.")


def tvm_runtime(report: TvmRuntime) -> None:
    print(
        f"Wrote {report.folder}: TVM's FFI {report.ffi_version} for {report.zig_target}, "
        f"{report.library_bytes / 1024:,.0f} KiB."
    )
    print("Compile against its include/, and copy its lib/ to the board.")


def inspection(report: Inspection) -> None:
    print(_summary(report.manifest), *report.findings, sep="\n")
    table(
        ("after pass", "operators", "multiplies", "change", "constant bytes", "tensor bytes"),
        (
            (
                *(now.name, now.operators, now.multiplies),
                f"{now.multiplies - before.multiplies:+,}".replace("+0", ""),
                *(now.constant_bytes, now.tensor_bytes),
            )
            for before, now in zip([report.passes[0], *report.passes], report.passes, strict=False)
        ),
    )
    table(
        ("kernel", "multiplies", "input bytes", "constant bytes", "output bytes", "scratch bytes"),
        (
            (
                *(k.name + " (general rules)" * k.general, k.multiplies, k.input_bytes),
                *(k.constant_bytes, k.output_bytes, k.scratch_bytes),
            )
            for k in report.kernels
        ),
    )
    if report.tuning:
        _records_in_full(report.tuning)
    if report.manifest.batch > 1:
        print(f"The figures are for one of a call's {report.manifest.batch} samples.")
    if any("sparse" in kernel.name for kernel in report.kernels):
        print("A sparse kernel's figures are its worst case: it skips the inputs that are zero.")


def targets(known: Sequence[Target]) -> None:
    def place(target: Target) -> str:
        emulator = target.emulator.program if target.emulator else "no"
        return emulator if target.missing_here else "natively"

    table(
        ("target", "processor", "precision", "runs here"),
        ((t.name, t.description, t.precision, place(t)) for t in known),
        text_columns=4,
    )
    print("`host` is the best of these that runs natively. A target file's path works too.")


def _records_used(log: TuningLog) -> None:
    """A line for each source, and for each reason to have none."""
    groups: dict[str, list[str]] = {}
    for use in log.uses:
        start = {
            "exact": f"Tuning record of {use.reason}",
            "nearest": "Nearest tuning record",
            "default": f"Default schedule, since {use.reason}",
        }[use.source]
        if use.kernel or use.site.choices.made:
            groups.setdefault(start, []).append(use.kernel or str(use.site.workload))
    for start, names in groups.items():
        print(f"{start}: {'every kernel' if len(groups) == 1 else ', '.join(names)}.")


def _records_in_full(log: TuningLog) -> None:
    table(
        ("kernel", "workload", "choices", "record", "which, or why none"),
        (
            (
                use.kernel or "",
                str(use.site.workload),
                str(use.site.choices),
                use.source.replace("default", "none"),
                use.reason,
            )
            for use in log.uses
        ),
        text_columns=5,
    )
    for problem in log.unreadable:
        print(f"Left out a tuning record: {problem}.")


def _summary(manifest: Manifest) -> str:
    return (
        (f"c = {manifest.c}, " if manifest.c else "")
        + f"{manifest.precision} for {manifest.target.name}, "
        + f"{manifest.weight_bytes / 1024:,.0f} KiB of weights, "
        + f"{manifest.workspace_bytes / 1024:,.0f} KiB of workspace."
    )
