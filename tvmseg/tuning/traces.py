"""Our schedules in MetaSchedule's terms.

The kernels are written from their choices, not rewritten by schedule primitives. So a workload is
a function with no body, and a schedule annotates its root block, as MetaSchedule's own rules do
for unrolling.
"""

from collections.abc import Sequence

import tvm
from tvm import s_tir, tirx

from tvmseg.choices import Choices, Site, Workload

Candidate = dict[Workload, Choices]
"""A whole model's schedule. What it does not name has the default."""


def changed(candidate: Candidate) -> Candidate:
    return {workload: choices for workload, choices in candidate.items() if choices.made}


def schedule_of(site: Site) -> s_tir.Schedule:
    schedule = s_tir.Schedule(workload_module(site.workload))
    root = schedule.get_sblock("root")
    for name, value in site.choices.made.items():
        schedule.annotate(root, name, list(value) if isinstance(value, tuple) else int(value))
    return schedule


def workload_module(workload: Workload) -> tvm.IRModule:
    root = s_tir.SBlockRealize([], True, s_tir.SBlock([], [], [], "root", tirx.Evaluate(0)))
    attributes = {"s_tir": True, "workload": workload.model_dump_json()}
    return tvm.IRModule({"main": tirx.PrimFunc([], root).with_attr(attributes)})


def site_in(scheduled: tirx.PrimFunc) -> Site:
    made = {
        str(name): tuple(map(int, value)) if isinstance(value, tvm.ir.Array) else int(value)
        for name, value in scheduled.body.block.annotations.items()
    }
    workload = Workload.model_validate_json(str(scheduled.attrs["workload"]))
    return Site(workload=workload, choices=Choices.model_validate(made))


def trial_module(candidates: Sequence[Candidate]) -> tvm.IRModule:
    functions = {
        f"candidate{number}_{place}": schedule_of(Site(workload=w, choices=c)).mod["main"]
        for number, candidate in enumerate(candidates)
        for place, (w, c) in enumerate(candidate.items())
    }
    return tvm.IRModule(functions, attrs={"candidates": len(candidates)})


def candidates_in(module: tvm.IRModule) -> list[Candidate]:
    candidates: list[Candidate] = [{} for _ in range(int(module.attrs["candidates"]))]
    for symbol, function in module.functions_items():
        site, number = site_in(function), symbol.name_hint.partition("_")[0]
        candidates[int(number.removeprefix("candidate"))][site.workload] = site.choices
    return candidates
