"""A bundle's latency beside its peers', or its instruction count under emulation."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import median_high

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import read_model
from tvmseg.progress import track, working
from tvmseg.reports.batching import whole_inputs
from tvmseg.reports.comparison import compare
from tvmseg.reports.inputs import Paths
from tvmseg.reports.peers import Absent, Peer, build_peers, one_thread
from tvmseg.reports.peers.memory import aligned_copy
from tvmseg.reports.race import race
from tvmseg.reports.reference import ReferenceModel
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.devices import choose_device, open_model
from tvmseg.runtime.devices.emulated import EmulatedModel
from tvmseg.runtime.devices.piped import BoardModel
from tvmseg.target import Precision

TIMED_INPUTS = 16
COUNTED_INPUTS = 5


@dataclass(frozen=True)
class Timing:
    name: str
    graph: str
    median_us: float
    p99_us: float
    calls: int


@dataclass(frozen=True)
class Count:
    unit: str
    """`packets` on Hexagon, and `instructions` elsewhere."""
    median: int
    largest: int
    by_function: dict[str, int]
    """Of the median input."""


@dataclass(frozen=True)
class Benchmark:
    target: str
    precision: Precision
    executed_on: str
    inputs: str
    workspace_bytes: int
    timing: Timing | None = None
    count: Count | None = None
    """Under emulation there is this in place of a time, which would say nothing of a device."""
    peers: list[Timing] = field(default_factory=list)
    absent_peers: list[Absent] = field(default_factory=list)
    speedup: float | None = None
    """The fastest peer's median over ours."""


def bench(
    bundle: str | Path | Bundle, data: Paths = (), *, peers: bool = False, device: str | None = None
) -> Benchmark:
    bundle = Bundle.open(bundle)
    manifest, source = bundle.manifest, bundle.manifest.inputs[0]
    if peers and choose_device(bundle, device).kind != "local":
        raise TvmsegError(
            f"peers run on this machine and this {manifest.target.name} code would not; "
            "leave --peers out, or compile with --target host and give no device"
        )
    inputs = whole_inputs(data, source, bundle.folder / SOURCE, TIMED_INPUTS)
    # Some peers would have to copy an input that is not aligned.
    samples = islice(inputs.samples, TIMED_INPUTS)
    tensors = [aligned_copy(sample.tensor.reshape(source.shape)) for sample in samples]
    with open_model(bundle, device) as model:
        about = (
            *(manifest.target.name, manifest.precision, model.place),
            *(inputs.description, manifest.workspace_bytes),
        )
        if isinstance(model, EmulatedModel):
            unit = "packets" if manifest.target.architecture == "hexagon" else "instructions"
            return Benchmark(*about, count=_count(model, tensors[:COUNTED_INPUTS], unit))
        if isinstance(model, BoardModel):
            with working("Timing"):
                return Benchmark(*about, timing=_timing("tvmseg", "plain", model.time(tensors)))

        contenders, absent = [Peer("tvmseg", "plain", model)], list[Absent]()
        if peers:
            contenders, absent = _with_peers(bundle, contenders[0], tensors)
        with one_thread():
            times = race([contender.call for contender in contenders], tensors)
    ours, *others = (_timing(p.name, p.graph, t) for p, t in zip(contenders, times, strict=True))
    speedup = min(other.median_us for other in others) / ours.median_us if others else None
    return Benchmark(*about, timing=ours, peers=others, absent_peers=absent, speedup=speedup)


def _timing(name: str, graph: str, times: np.ndarray) -> Timing:
    return Timing(name, graph, float(np.median(times)), float(np.percentile(times, 99)), len(times))


def _count(model: EmulatedModel, tensors: list[np.ndarray], unit: str) -> Count:
    counts = [model.count_steps(tensor) for tensor in track(tensors, f"Counting {unit}")]
    by_total = {count.total(): count for count in counts}
    median = median_high(count.total() for count in counts)
    return Count(unit, median, max(by_total), dict(by_total[median]))


def _with_peers(
    bundle: Bundle, ours: Peer, tensors: list[np.ndarray]
) -> tuple[list[Peer], list[Absent]]:
    """Us, then the peers; nobody races whose output is wrong."""
    from tvmseg.compiler.importer import import_onnx
    from tvmseg.compiler.recognition import recognise

    source = read_model(bundle.folder / SOURCE)
    expected = ReferenceModel(source).expect(np.stack(tensors))

    def outputs_of(contender: Peer, tensor: np.ndarray) -> list[np.ndarray]:
        result = contender.call(tensor)
        return [np.array(each) for each in (result if isinstance(result, tuple) else [result])]

    def is_right(contender: Peer, precision: Precision) -> bool:
        outputs = zip(*(outputs_of(contender, tensor) for tensor in tensors), strict=True)
        pairs = zip(expected, map(np.stack, outputs), strict=True)
        return all(compare(*pair).is_within(precision) for pair in pairs)

    if not is_right(ours, bundle.manifest.precision):
        raise TvmsegError("the bundle's output is not its source model's; see `tvmseg verify`")
    with working("Building the peers"):
        peers, absent = build_peers(source, recognise(import_onnx(source)))
        wrong = [peer for peer in peers if not is_right(peer, "f32")]
    absent += [Absent(peer.name, peer.graph, "its output is not the model's") for peer in wrong]
    return [ours, *(peer for peer in peers if peer not in wrong)], absent
