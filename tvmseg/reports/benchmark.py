"""A bundle's latency beside its peers', or its instruction count under emulation."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.progress import working
from tvmseg.reports.counting import Count, count_steps
from tvmseg.reports.inputs import Paths
from tvmseg.reports.layout import GraphView, decoded, graph_interface
from tvmseg.reports.peers import Absent, Engine, Peer, build_peers
from tvmseg.reports.peers.memory import aligned_copy
from tvmseg.reports.qualifying import Qualified, differences, qualify
from tvmseg.reports.race import Contender, medians_by_input, race
from tvmseg.reports.reference import ReferenceModel
from tvmseg.reports.roofline.limits import Roofline, measure_roofline
from tvmseg.reports.sweep_timing import SweepTiming, time_sweeps
from tvmseg.reports.workload import Workload
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.devices import choose_device, open_model
from tvmseg.runtime.devices.emulated import EmulatedModel
from tvmseg.runtime.devices.piped import BoardModel
from tvmseg.runtime.local import LocalModel
from tvmseg.runtime.model import Model
from tvmseg.target import Precision


@dataclass(frozen=True, kw_only=True)
class Timing(Engine):
    threads: int
    median_us: float
    """Of a call, as is the next."""
    p99_us: float
    sample_us: float
    """The median over the batch size."""
    calls: int
    flipped_share: float | None
    """Of the main output's cells, against the source model. Only a race with peers has it."""


@dataclass(frozen=True)
class Slowest:
    median_us: float
    is_built: bool
    """Whether it is the input built to keep hidden units active, or else a timed one."""


@dataclass(frozen=True)
class Benchmark:
    target: str
    precision: Precision
    executed_on: str
    inputs: str
    workspace_bytes: int
    batch: int
    threads: int
    active_shares: list[float]
    """For each ReLU, of its units, on the timed inputs."""
    built_active_shares: list[float]
    """The same on the built input. Both are empty unless the graph is the method."""
    timing: Timing | None = None
    slowest: Slowest | None = None
    roofline: Roofline | None = None
    """On this machine only."""
    sweep: SweepTiming | None = None
    """On this machine only, if the bundle makes its own grid and takes one a call."""
    count: Count | None = None
    """Under emulation there is this in place of the four above."""
    peers: list[Timing] = field(default_factory=list)
    """The fastest comes first."""
    absent_peers: list[Absent] = field(default_factory=list)
    speedup: float | None = None
    """The fastest peer's median over ours. Only float32 peers race a float32 bundle."""


def bench(
    bundle: str | Path | Bundle,
    data: Paths = (),
    *,
    peers: bool = False,
    plain_peers: bool = True,
    roofline: bool = True,
    sweeps: bool = True,
    device: str | None = None,
) -> Benchmark:
    """Without `plain_peers`, the peers race on the hand-pruned graph alone. Without `sweeps`,
    the way from points to the grid is not timed."""
    bundle = Bundle.open(bundle)
    manifest = bundle.manifest
    if peers and choose_device(manifest.target, device).kind != "local":
        raise TvmsegError(
            f"peers run on this machine and this {manifest.target.name} code would not; "
            "leave --peers out, or compile with --target host and give no device"
        )
    workload = Workload.of(bundle, data)
    tensors, busy = workload.tensors, workload.busy
    with open_model(bundle, device) as model:
        report = Benchmark(
            *(manifest.target.name, manifest.precision, model.place, workload.description),
            *(manifest.workspace_bytes, manifest.batch, manifest.threads),
            active_shares=workload.active_shares(tensors),
            built_active_shares=[] if busy is None else workload.active_shares([busy]),
        )
        if isinstance(model, EmulatedModel):
            return replace(report, count=count_steps(model, workload))
        ours = Peer(Engine("tvmseg", "plain", manifest.precision), model, manifest.threads)
        if isinstance(model, BoardModel):
            with working("Timing"):
                timing = _timing(Qualified(ours, None), model.time(tensors), manifest.batch)
                # A board does not say which input each of its times belongs to.
                built = None if busy is None else float(np.median(model.time([busy])))
            return replace(report, timing=timing, slowest=Slowest(built, True) if built else None)

        report = _raced(report, model, ours, workload, peers, plain_peers)
        grid = manifest.preprocessing
        if (
            sweeps
            and isinstance(model, LocalModel)
            and grid
            and grid.cell_size
            and model.batch == 1
        ):
            report = replace(report, sweep=time_sweeps(model, data, grid))
        if roofline and report.timing:
            with working("Measuring the roofline"):
                work, median = workload.work(tensors), report.timing.median_us
                limits = measure_roofline(bundle, model, tensors, work, median)
            report = replace(report, roofline=limits)
    return report


def _raced(
    report: Benchmark, model: Model, ours: Peer, workload: Workload, peers: bool, plain: bool
) -> Benchmark:
    tensors, busy = workload.tensors, workload.busy
    floats = tensors
    if model.encoding != "float32":
        floats = [aligned_copy(decoded(tensor, model.encoding)) for tensor in tensors]
    flipped, rivals, absent = _rivals(model, workload, floats, plain) if peers else (None, [], [])
    contenders = [Contender(model, tensors, ours.threads)]
    contenders += [Contender(rival.peer.call, floats, rival.peer.threads) for rival in rivals]
    if busy is not None:
        # It has turns of its own, which share the noise of the others and not their figures.
        # Ordinary inputs come between its calls, and leave the caches as they would in use.
        contenders.append(Contender(model, [busy, *tensors], ours.threads))
    times = race(contenders)

    slowest = [Slowest(median, False) for median in medians_by_input(times[0], len(tensors))]
    if busy is not None:
        slowest.append(Slowest(medians_by_input(times.pop(), 1 + len(tensors))[0], True))
    entrants = zip([Qualified(ours, flipped), *rivals], times, strict=True)
    timing, *others = (_timing(*pair, report.batch) for pair in entrants)
    others.sort(key=lambda other: other.median_us)
    return replace(
        report,
        timing=timing,
        slowest=max(slowest, key=lambda each: each.median_us),
        peers=others,
        absent_peers=absent,
        speedup=others[0].median_us / timing.median_us if others else None,
    )


def _timing(entrant: Qualified, times: np.ndarray, batch: int) -> Timing:
    median = float(np.median(times))
    return Timing(
        **asdict(entrant.peer.engine),
        threads=entrant.peer.threads,
        median_us=median,
        p99_us=float(np.percentile(times, 99)),
        sample_us=median / batch,
        calls=len(times),
        flipped_share=entrant.flipped_share,
    )


def _rivals(
    model: Model, workload: Workload, floats: list[np.ndarray], plain: bool
) -> tuple[float | None, list[Qualified], list[Absent]]:
    """The share of cells that we flip, then the peers. If we are wrong, there is no race."""
    manifest, reference = workload.bundle.manifest, ReferenceModel(workload.source)
    expected = reference.expect(np.stack(floats).reshape(-1, *reference.input.shape))
    view = GraphView(model, graph_interface(workload.bundle))
    ours = differences(view, workload.tensors, expected)
    if not all(difference.is_within(manifest.precision) for difference in ours):
        raise TvmsegError("the bundle's output is not its source model's; see `tvmseg verify`")
    with working("Building the peers"):
        peers, absent = build_peers(
            workload.source,
            workload.method,
            batch=manifest.batch,
            threads=manifest.threads,
            reduced=manifest.precision != "f32",
            plain=plain,
        )
    rivals, wrong = qualify(peers, floats, expected, model.main)
    return ours[model.main].flipped_share, rivals, absent + wrong
