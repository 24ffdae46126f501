"""The results of `bench` as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tvmseg.cli.tables import percent, table

if TYPE_CHECKING:
    from tvmseg.reports.benchmark import Benchmark, Timing
    from tvmseg.reports.counting import Count
    from tvmseg.reports.roofline.limits import Roofline


def benchmark(report: Benchmark) -> None:
    threads = "one thread" if report.threads == 1 or report.count else f"{report.threads} threads"
    batch = f"{report.batch} samples a call, " * (report.batch > 1)
    print(
        f"{report.precision} code for {report.target}, run on {report.executed_on}: "
        f"{batch}{threads}, on {report.inputs}."
    )
    if report.count:
        _count(report.count)
    if report.roofline:
        _roofline(report.roofline)
    if report.timing:
        _timings(report, report.timing)
    if slowest := report.slowest:
        which = "built to be slow" if slowest.is_built else "one of those timed"
        print(f"The slowest input ({which}) takes a median of {slowest.median_us:,.1f} µs.")
    if report.built_active_shares:
        timed, built = (
            ", ".join(percent(share, 0) for share in shares)
            for shares in (report.active_shares, report.built_active_shares)
        )
        print(f"Active hidden units: {timed} on these inputs, and {built} on the built one.")
    if sweep := report.sweep:
        print(
            f"From {sweep.points:,} points ({sweep.sweeps}): {sweep.grid_us:,.0f} µs to the grid, "
            f"and {sweep.mask_us:,.0f} µs to the mask."
        )
    for peer in report.absent_peers:
        form = f" ({peer.precision} {peer.reduced})" if peer.reduced else ""
        print(f"Left out {peer.name}{form} on the {peer.graph} graph: {peer.reason}")


def _count(count: Count) -> None:
    kernels = {kernel.function for kernel in count.kernels}
    table(
        ("kernel", count.unit, "multiplies", f"multiplies per {count.unit.removesuffix('s')}"),
        [
            *((k.name, k.steps, k.multiplies, k.multiplies_per_step) for k in count.kernels),
            *((f"({name})", n) for name, n in count.by_function.items() if name not in kernels),
        ],
    )
    print(f"One call takes {count.median:,} {count.unit} (median; at most {count.largest:,}).")
    print(f"The slowest input, with any built to be slow, takes {count.slowest:,}.")
    print("An emulator counts work. It says nothing of a device's time.")


def _roofline(roofline: Roofline) -> None:
    rows = [
        (
            *(k.name, k.operands if k.multiplies else "", k.bound_by, k.multiplies, k.bytes),
            *(k.time_us, k.limit_us, percent(k.share_of_limit, 0)),
        )
        for k in roofline.kernels
    ]
    table(
        ("kernel", "operands", "bound by", "multiplies", "bytes", "µs", "limit µs", "of the limit"),
        [*rows, ("(outside the kernels)", "", "", "", "", roofline.other_us)],
        text_columns=3,
    )
    peaks = roofline.peaks
    rates = (
        f"{n / 1e3:,.1f} G {kind} multiplies/s, " for kind, n in peaks.multiplies_per_us.items()
    )
    print(
        f"Measured peaks: {''.join(rates)}{peaks.bytes_per_us / 1e3:,.1f} GB/s "
        f"over the call's {peaks.working_set_bytes / 1024:,.0f} KiB."
    )


def _timings(report: Benchmark, ours: Timing) -> None:
    rows = [
        {
            "engine": each.name,
            "graph": each.graph,
            "precision": f"{each.precision} {each.reduced}".strip(),
            **({"threads": each.threads} if report.threads > 1 else {}),
            "median µs": each.median_us,
            **({"µs a sample": each.sample_us} if report.batch > 1 else {}),
            "99th percentile µs": each.p99_us,
            **({"flipped": percent(each.flipped_share)} if report.peers else {}),
            "against tvmseg": f"{each.median_us / ours.median_us:.2f}×",
        }
        for each in (ours, *report.peers)
    ]
    table([*rows[0]], ([*row.values()] for row in rows), text_columns=3)
