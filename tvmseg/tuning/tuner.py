"""`tvmseg.tune`: from the choices that a user makes to records that `compile` finds."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from numbers import Real
from pathlib import Path
from time import monotonic

from tvmseg.call_options import CallOptions
from tvmseg.errors import TvmsegError
from tvmseg.files import check_file, check_folder
from tvmseg.model_source import ModelSource
from tvmseg.progress import note
from tvmseg.records.store import read_records, records_folder
from tvmseg.runtime.devices.address import parse_address
from tvmseg.target import load_target
from tvmseg.tuning.display import Display
from tvmseg.tuning.report import TunedModel, Tuning

MOST_MINUTES = 7 * 24 * 60
MOST_MODELS = 64
NEW_WEIGHT = 3
"""How much more time a model gets that has no record yet, as after Ctrl-C, than one that has."""
PLOT_SECONDS = 1
OVERRUN = 1.15


def tune(
    model: str | Path | None = None,
    target: str | Path = "host",
    precision: str | None = None,
    *,
    minutes: float = 10,
    c: int | Iterable[int] | None = None,
    layers: int | None = None,
    data: Iterable[str | Path] | str | Path = (),
    device: str | None = None,
    records: str | Path | None = None,
    plot: str | Path | None = None,
    input: str = "float32",
    mask: str = "bytes",
    batch: int = 1,
    threads: int = 1,
) -> Tuning:
    """Tune an ONNX file or, without one, the built-in model for each `c`, in `minutes` in all.

    It measures on `device`, with inputs from `data`, and keeps what it finds in the folder
    `records`, by default in the user's cache. The other arguments are those of `compile`.
    """
    start, processor = monotonic(), load_target(target)
    chosen, options = (
        processor.choose_precision(precision),
        CallOptions.of(input, mask, batch, threads),
    )
    sources = {each: ModelSource.of(model, each, layers) for each in _each_c(c, model)}
    folder = records_folder(records)
    picture = Path("build", f"tuning-{processor.name}-{chosen}.png") if plot is None else Path(plot)
    paths = data if isinstance(data, str | Path) else [*data]
    _check(minutes, device, folder, picture)

    display = Display(start, start + 60 * minutes)
    with ExitStack() as stack:
        graphs = {each: source.read() for each, source in sources.items()}
        stack.enter_context(display.shown())
        scratch = Path(
            stack.enter_context(
                tempfile.TemporaryDirectory(prefix="tvmseg-", ignore_cleanup_errors=True)
            )
        )
        from tvmseg.compiler.machine import Machine
        from tvmseg.compiler.target_check import check_target
        from tvmseg.tuning.builder import workers
        from tvmseg.tuning.plot import draw_tuning
        from tvmseg.tuning.session import Session
        from tvmseg.tuning.subject import Subject

        machine = Machine(processor, chosen, options.kernel_threads)
        check_target(machine)
        pool = stack.enter_context(workers())
        tuned = read_records(folder).records if folder.is_dir() else []
        done = {r.model for r in tuned if (r.target, r.precision) == (processor, chosen)}
        weights = [1 if source.name in done else NEW_WEIGHT for source in sources.values()]
        results: list[TunedModel] = []
        for number, (each, source) in enumerate(sources.items()):
            share = weights[number] / sum(weights[number:])
            deadline = monotonic() + share * (display.deadline - PLOT_SECONDS - monotonic())
            display.status = f"{source.name}: compiling and verifying the default"
            own = scratch / str(number)
            subject = Subject(source.name, graphs[each], each, machine, options, device, own)
            if number == 0 and not subject.is_timed:
                note(
                    f"With only {subject.place}, schedules are ranked by their {subject.unit}, "
                    "which are not a device's time; --device times them on a board."
                )
            session = Session(subject, paths, model is None, folder, pool, display)
            results.append(session.run(deadline))

    seconds = monotonic() - start
    report = Tuning(
        processor.name, chosen, subject.place, subject.unit, results, seconds, folder, picture
    )
    draw_tuning(report, picture)
    if seconds > OVERRUN * 60 * minutes:
        note(f"This took {seconds:.0f} s, since setting up and a first trial need that long.")
    return report


def _each_c(c: int | Iterable[int] | None, model: object) -> list[int | None]:
    values = [*c] if isinstance(c, Iterable) and not isinstance(c, str) else [c]
    if not 1 <= len(values) <= MOST_MODELS:
        raise TvmsegError(f"c has {len(values)} values; give from 1 to {MOST_MODELS}")
    if model is not None and len(set(values)) > 1:
        raise TvmsegError("a model has only one c; leave c out, or the model")
    return values  # type: ignore[return-value]


def _check(minutes: object, device: str | None, records: Path, plot: Path) -> None:
    if isinstance(minutes, bool) or not (
        isinstance(minutes, Real) and 0 < float(minutes) <= MOST_MINUTES
    ):
        raise TvmsegError(
            f"minutes is {minutes!r}; choose a number above 0, up to {MOST_MINUTES:,}"
        )
    if device is not None:
        parse_address(device)
    check_folder(records)
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise TvmsegError(f"cannot draw {plot}; give a name that ends in .png, .svg or .pdf")
    check_file(plot)
