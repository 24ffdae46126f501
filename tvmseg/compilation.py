"""`tvmseg.compile`: from the choices that a user makes to a bundle."""

from pathlib import Path

from tvmseg.call_options import CallOptions
from tvmseg.errors import TvmsegError
from tvmseg.model_source import ModelSource
from tvmseg.progress import note, working
from tvmseg.records.store import Shelf, read_records
from tvmseg.runtime.bundle import Bundle, check_destination
from tvmseg.runtime.interface import DEFAULT_PREFIX, check_prefix
from tvmseg.target import load_target


def compile(
    model: str | Path | None = None,
    target: str | Path = "host",
    precision: str | None = None,
    out: str | Path | None = None,
    *,
    c: int | None = None,
    layers: int | None = None,
    prefix: str = DEFAULT_PREFIX,
    input: str = "float32",
    mask: str = "bytes",
    batch: int = 1,
    threads: int = 1,
    records: str | Path | None = None,
    tuned: bool = True,
) -> Bundle:
    """Compile an ONNX file or, without one, the built-in model for `c` and `layers`.

    The bundle goes to `out`, by default build/MODEL-TARGET. `prefix` starts its names in C.
    `input` is float32, ros or uint8, and `mask` is bytes or bits. One call takes `batch` of the
    graph's inputs, and uses up to `threads` threads. If `tuned`, the kernels follow the tuning
    records in the folder `records`, by default those in the user's cache.
    """
    # Everything that can be refused is, before the minutes that training may take.
    processor = load_target(target)
    chosen = processor.choose_precision(precision)
    check_prefix(prefix)
    options = CallOptions.of(input, mask, batch, threads)
    source = ModelSource.of(model, c, layers)
    words = source.name, processor.name, *[chosen] * (chosen != processor.precision), *options.words
    folder = Path("build", "-".join(words)) if out is None else Path(out)
    check_destination(folder)
    if records is not None and not tuned:
        raise TvmsegError("records are given, but also turned off; leave one of the two out")
    shelf = read_records(records) if tuned else Shelf()

    with working("Loading TVM"):
        from tvmseg.compiler.build import build_bundle
        from tvmseg.compiler.machine import Machine
        from tvmseg.compiler.target_check import check_target
    machine = Machine(processor, chosen, options.kernel_threads)
    check_target(machine)
    graph = source.read()
    with working(f"Compiling for {processor.name}"):
        bundle = build_bundle(graph, machine, folder, c, prefix, options, shelf)
    log = bundle.build_log
    for problem in shelf.unreadable:
        note(f"Left out a tuning record: {problem}.")
    if not log.has_mask:
        note("Found no mask to exploit, so everything is computed; `tvmseg inspect` says why.")
    general = [kernel.name for kernel in log.kernels if kernel.general]
    if general and not machine.backend.has_vector_floats:
        note(f"On {processor.name} these run as scalar float, which is slow: {', '.join(general)}.")
    return bundle
