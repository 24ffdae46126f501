"""`tvmseg.compile`: from the choices that a user makes to a bundle."""

from pathlib import Path

from tvmseg.errors import TvmsegError
from tvmseg.onnx_file import read_model
from tvmseg.progress import note, working
from tvmseg.runtime.bundle import Bundle, check_destination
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
) -> Bundle:
    """Compile an ONNX file or, without one, the built-in model for `c` and `layers`.

    The bundle goes to `out`, by default build/MODEL-TARGET.
    """
    # Everything that can be refused is, before the minutes that training may take.
    processor = load_target(target)
    chosen = processor.choose_precision(precision)
    if model is None:
        c, layers = DEFAULT_C if c is None else c, DEFAULT_LAYERS if layers is None else layers
        name = f"c{c}" + ("" if layers == DEFAULT_LAYERS else f"-layers{layers}")
    elif layers is not None:
        raise TvmsegError("layers chooses among the built-in models; leave it out with your own")
    else:
        name = Path(model).stem
    suffix = "" if chosen == processor.precision else f"-{chosen}"
    folder = Path("build", f"{name}-{processor.name}{suffix}") if out is None else Path(out)
    check_destination(folder)

    if model is None:
        from tvmseg.model.builtin import builtin_model

        model = builtin_model(c, layers)
        note(f"Using the built-in model for c = {c}, trained on simulated LiDAR scenes.")
    source = read_model(model)
    with working(f"Compiling for {processor.name}"):
        from tvmseg.compiler.build import build_bundle
        from tvmseg.compiler.machine import Machine

        return build_bundle(source, Machine(processor, chosen), folder, c)
