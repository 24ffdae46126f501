"""`tvmseg.choose`: from a budget to the best bundle that fits it."""

import os
from collections.abc import Iterable
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any

from tvmseg.call_options import CallOptions
from tvmseg.choosing import lineup
from tvmseg.choosing.budget import Budget
from tvmseg.choosing.outputs import PLOT, check_outputs, publish
from tvmseg.choosing.ranking import best_fits, nearest_miss, pareto_front
from tvmseg.choosing.report import Choice
from tvmseg.choosing.rig import Rig
from tvmseg.choosing.scoring import checked
from tvmseg.choosing.trials import Trial, run_trials
from tvmseg.errors import TvmsegError
from tvmseg.files import check_folder, staging_folder
from tvmseg.model.limits import PAPERS_C, PAPERS_LAYERS, check_network
from tvmseg.progress import note
from tvmseg.records.store import read_records
from tvmseg.target import load_target


def choose(
    data: Iterable[str | Path] | str | Path = (),
    target: str | Path = "host",
    *,
    latency: str | None = None,
    steps: int | str | None = None,
    memory: str | None = None,
    c: Iterable[int] | int = (),
    layers: Iterable[int] | int = (),
    precision: Iterable[str] | str = (),
    models: Iterable[str | Path] | str | Path = (),
    train: bool = False,
    tie: float = 0.005,
    input: str = "float32",
    mask: str = "bytes",
    threads: int = 1,
    records: str | Path | None = None,
    device: str | None = None,
    out: str | Path | None = None,
) -> Choice:
    """Compare models and precisions on a target, and keep the best that fits the budgets.

    Budgets have units, as in `latency="200us"` and `memory="4MiB"`; under emulation, `steps` takes
    the latency's place. The models are the built-in ones, ONNX files, or with `train` new ones.
    Average precisions within `tie` count as equal. If nothing fits, the report's `best` is None.
    """
    # Everything that can be refused is, before the minutes that the trials take.
    budget, processor = Budget.of(latency, steps, memory), load_target(target)
    rig = Rig(target, processor, device, CallOptions.of(input, mask, 1, threads), records)
    rig.check_budget(budget)
    wanted = [processor.choose_precision(str(each)) for each in _listed(precision)]
    paths, files, sizes, depths = map(_listed, (data, models, c, layers))
    _check_models(files, sizes, depths, train)
    if not (isinstance(tie, Real) and 0 <= tie <= 1):
        raise TvmsegError(f"tie is {tie!r}; give a difference in average precision, from 0 to 1")
    out = Path("build", f"choice-{processor.name}") if out is None else Path(out)
    check_folder(out)
    read_records(records)

    with staging_folder(out) as work:
        if files:
            field = lineup.own(paths, files)
        elif train:
            field = lineup.trained(paths, sizes, depths, work, out)
        else:
            field = lineup.built_in(paths, sizes, depths)
        trials = [Trial(*pair) for pair in product(field.entrants, rig.precisions(wanted))]
        check_outputs(out, (trial.name for trial in trials), train)
        place = rig.reach(work / "probe")
        samples = checked(field.samples, rig.options.input)

        note(f"Comparing {field.description}; scoring on {field.scored_on}.")
        candidates = run_trials(trials, rig, budget, paths, samples, work)
        leaders = best_fits(candidates, tie)
        best = leaders[0] if leaders else None
        winner = trials[candidates.index(best)] if best else None
        choice = Choice(
            *(processor.name, place, rig.unit, budget, tie, field.description, field.scored_on),
            candidates=candidates,
            front=[each.name for each in pareto_front(candidates)],
            best=best,
            tied=[each.name for each in leaders[1:]],
            nearest=None if best else nearest_miss(candidates, budget),
            bundle=out / winner.name if winner else None,
            command=rig.command(winner.entrant.arguments, winner.precision) if winner else None,
            plot=out / PLOT,
        )
        publish(choice, work, out)
    return choice


def _listed(given: object) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _check_models(files: list[Any], sizes: list[int], depths: list[int], train: bool) -> None:
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise TvmsegError("a model is not a path; save it as an ONNX file first")
    if files and (sizes or depths or train):
        raise TvmsegError("your own models have their sizes; leave out --c, --layers and --train")
    for size in product(sizes or PAPERS_C, depths or PAPERS_LAYERS):
        check_network(*size)
