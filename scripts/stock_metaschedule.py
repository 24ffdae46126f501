"""Tunes a model's hand-pruned graph with TVM's own MetaSchedule, for one thread of this machine.

    pip install xgboost-cpu
    python scripts/stock_metaschedule.py MODEL.onnx --minutes 2 --out DIR

`load(DIR)` gives the call to race. None of our passes or kernels is in it.
"""

import argparse
import importlib
import json
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.ir.utils import derived_object
from tvm.relax.frontend.onnx import from_onnx
from tvm.s_tir import meta_schedule as ms
from tvm.support.popen_pool import PopenPoolExecutor, StatusKind

from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.recognition import recognise
from tvmseg.onnx_file import input_spec, read_model
from tvmseg.preprocessing import Preprocessing
from tvmseg.reports.inputs import typical_inputs
from tvmseg.reports.peers import onnxruntime_peer
from tvmseg.reports.peers.hand_pruned import hand_pruned_model
from tvmseg.reports.peers.memory import aligned_copy
from tvmseg.target import load_target

BATCH, POPULATION, CORES = 8, 64, len(os.sched_getaffinity(0))
TIMEOUT_SECONDS = 10
MOST_FLIPPED = 1e-4  # Rounding flips the cells whose score is at the threshold.


def load(folder: str | Path) -> Callable[[np.ndarray], np.ndarray]:
    os.environ["TVM_NUM_THREADS"] = "1"  # TVM reads it at every parallel loop.
    library = tvm.runtime.load_module(str(Path(folder) / "model.so"))
    run = relax.VirtualMachine(library, tvm.cpu())["main"]
    return lambda x: np.from_dlpack(run(x)).reshape(x.shape)


def fused(model: onnx.ModelProto) -> tvm.IRModule:
    if (method := recognise(import_onnx(model))) is None:
        raise SystemExit("this graph is not the method, so it has no hand-pruned form")
    pruned = hand_pruned_model(method, input_spec(model).shape, input_spec(model).shape)
    # This reshape would keep the threshold out of the last product, so `load` does it instead.
    *_, reshape, greater = pruned.graph.node
    greater.input[0] = reshape.input[0]
    pruned.graph.node.remove(reshape)
    module = relax.get_pipeline("zero")(from_onnx(pruned))
    return relax.transform.AttachAttrLayoutFreeBuffers()(module)


def build_trial(module: tvm.IRModule, target: tvm.target.Target) -> str:
    """The default `f_build`, without its import of intrinsics that float32 never uses."""
    module = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module)
    path = f"{tempfile.mkdtemp()}/trial.so"  # MetaSchedule removes the folder.
    tvm.tirx.build(module, target=target).export_library(path)
    return path


def arguments(device: Any, infos: list[Any], repeats: int) -> list[list[Any]]:
    """In [0, 1), so that indices are 0: random ones would send a gather out of bounds."""
    random = np.random.default_rng(0).random
    return [[tvm.runtime.tensor(random(shape).astype(kind)) for _, kind, shape in infos]] * repeats


@derived_object
class Builder(ms.builder.PyBuilder):
    """Keeps its workers, which LocalBuilder restarts for each batch, and watches the clock."""

    def __init__(self) -> None:
        self.pool, self.deadline = PopenPoolExecutor(CORES, TIMEOUT_SECONDS), float("inf")
        self.stopped = False
        list(self.pool.map_with_error_catching(lambda _: tvm.__name__, range(CORES)))  # Imports.

    def build(self, inputs: list[Any]) -> list[Any]:
        if monotonic() > self.deadline:
            self.stopped = True
            raise TimeoutError  # MetaSchedule's only budget is a number of trials.
        jobs = [(each.mod, each.target) for each in inputs]
        return [
            ms.builder.BuilderResult(result.value, None)
            if result.status == StatusKind.COMPLETE
            else ms.builder.BuilderResult(None, repr(result.value))
            for result in self.pool.map_with_error_catching(lambda job: build_trial(*job), jobs)
        ]


def tune(module: tvm.IRModule, target: Any, seconds: float, out: Path) -> dict[str, Any]:
    # Reshapes become views, so trials of them would be wasted.
    tasks = ms.relax_integration.extract_tasks(module, target)
    tasks = [task for task in tasks if not relax.analysis.has_reshape_pattern(task.mod["main"])]
    search = ms.search_strategy.EvolutionarySearch(
        population_size=POPULATION, init_min_unmeasured=POPULATION // 4
    )
    contexts, weights = ms.relax_integration.extracted_tasks_to_tune_contexts(
        tasks, str(out), strategy=search, num_threads=CORES
    )
    importlib.import_module("xgboost")  # Off the clock, like the other imports.
    timing = ms.runner.EvaluatorConfig(number=1, repeat=3, min_repeat_ms=3)
    runner = ms.runner.LocalRunner(TIMEOUT_SECONDS, timing, f_alloc_argument=arguments)
    builder, database = Builder(), ms.database.MemoryDatabase()
    scheduler = ms.task_scheduler.GradientBased()
    start = monotonic()
    builder.deadline = start + seconds
    try:
        ms.tune_tasks(
            tasks=contexts,
            task_weights=weights,
            work_dir=str(out),
            max_trials_global=10**6,
            num_trials_per_iter=BATCH,
            builder=builder,
            runner=runner,
            database=database,
            cost_model=ms.cost_model.XGBModel(num_warmup_samples=4 * BATCH, num_tuning_cores=1),
            task_scheduler=scheduler,
        )
    except RuntimeError:  # The builder's TimeoutError, after its way through C++.
        if not builder.stopped:
            raise
    for number in range(len(tasks)):
        scheduler.touch_task(number)  # Collects what was measured but not yet recorded.
    searched, rows = monotonic(), {}
    for task in tasks:
        records = database.get_top_k(database.commit_workload(task.mod), 10**6)
        times = [1e6 * np.median([float(run) for run in each.run_secs]) for each in records]
        rows[task.task_name] = {"trials": len(times), "best_us": min(times, default=None)}
    with target, database, tvm.transform.PassContext(opt_level=3):
        module = relax.transform.MetaScheduleApplyDatabase()(module)
        module = relax.transform.SplitLayoutRewritePreproc()(module)
        module = relax.transform.FoldConstant()(module)
        module = relax.transform.DeadCodeElimination()(module)
        relax.build(module, target, exec_mode="compiled").export_library(str(out / "model.so"))
    return {
        "trials": len(database),
        "seconds": round(searched - start, 1),
        "compile_seconds": round(monotonic() - searched, 1),
        "tasks": rows,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    os.environ["TVM_NUM_THREADS"] = "1"  # For the runner's process.
    logging.getLogger(ms.__name__).setLevel(logging.WARNING)  # DIR/logs has the rest.
    model, host = read_model(options.model), load_target("host")
    cpu = {"mtriple": host.triple, "mcpu": host.cpu, "mattr": list(host.features)}
    target = tvm.target.Target({"kind": "llvm", "num-cores": 1} | cpu)
    report = tune(fused(model), target, 60 * options.minutes, options.out)

    stock, reference = load(options.out), onnxruntime_peer.load(model)
    shape = input_spec(model).shape  # On plain noise, a trained model's mask is empty.
    inputs = [
        each.tensor.reshape(shape)
        for each in typical_inputs([], Preprocessing.assumed(shape[1:]), 8).samples
    ]
    masks = np.array([[stock(x), np.copy(reference(x))] for x in map(aligned_copy, inputs)])
    flipped = np.mean(masks[:, 0] != masks[:, 1])
    print(text := json.dumps(report | {"positive": masks.mean(), "flipped": flipped}, indent=2))
    (options.out / "report.json").write_text(text + "\n")
    if flipped > MOST_FLIPPED:
        raise SystemExit(f"{flipped:.3%} of the mask differs from ONNX Runtime's")


if __name__ == "__main__":
    main()
