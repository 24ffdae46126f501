"""`tvmseg.compile`: from the choices that a user makes to a bundle."""

import os
from numbers import Integral
from pathlib import Path

from tvmseg.call_options import CallOptions
from tvmseg.errors import TvmsegError
from tvmseg.model.builtin import builtin_model
from tvmseg.model.limits import check_network
from tvmseg.onnx_file import read_model
from tvmseg.progress import note, working
from tvmseg.runtime.bundle import Bundle, check_destination
from tvmseg.runtime.interface import DEFAULT_PREFIX, check_prefix
from tvmseg.target import load_target

DEFAULT_C, DEFAULT_LAYERS = 512, 2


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
) -> Bundle:
    """Compile an ONNX file or, without one, the built-in model for `c` and `layers`.

    The bundle goes to `out`, by default build/MODEL-TARGET. `prefix` starts its names in C.
    `input` is float32, ros or uint8, and `mask` is bytes or bits. One call takes `batch` of the
    graph's inputs, and uses up to `threads` threads.
    """
    # Everything that can be refused is, before the minutes that training may take.
    processor = load_target(target)
    chosen = processor.choose_precision(precision)
    check_prefix(prefix)
    options = CallOptions.of(input, mask, batch, threads)
    if not isinstance(model, str | os.PathLike | None):
        raise TvmsegError("the model is not a path; save it as an ONNX file first")
    if model is not None and layers is not None:
        raise TvmsegError("layers chooses among the built-in models; leave it out with your own")
    kept, depth = DEFAULT_C if c is None else c, DEFAULT_LAYERS if layers is None else layers
    built_in_name = f"c{kept}" + ("" if depth == DEFAULT_LAYERS else f"-layers{depth}")
    name = built_in_name if model is None else Path(model).stem
    words = name, processor.name, *[chosen] * (chosen != processor.precision), *options.words
    folder = Path("build", "-".join(words)) if out is None else Path(out)
    check_destination(folder)
    source = None if model is None else read_model(model)
    if source is None or not isinstance(kept, Integral):
        check_network(kept, depth)

    with working("Loading TVM"):
        from tvmseg.compiler.build import build_bundle
        from tvmseg.compiler.machine import Machine
        from tvmseg.compiler.target_check import check_target
    machine = Machine(processor, chosen, options.kernel_threads)
    check_target(machine)
    if source is None:
        source = read_model(builtin_model(kept, depth))
        note(f"Using the built-in model for c = {kept}, trained on simulated LiDAR scenes.")
    with working(f"Compiling for {processor.name}"):
        bundle = build_bundle(source, machine, folder, c, prefix, options)
    log = bundle.build_log
    if not log.has_mask:
        note("Found no mask to exploit, so everything is computed; `tvmseg inspect` says why.")
    general = [kernel.name for kernel in log.kernels if kernel.general]
    if general and not machine.backend.has_vector_floats:
        note(f"On {processor.name} these run as scalar float, which is slow: {', '.join(general)}.")
    return bundle
