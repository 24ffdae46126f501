"""Compiles trials. It runs in the builder's processes, and keeps what they have in common."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from pathlib import Path

import tvm
from tvm import relax

from tvmseg.call_options import CallOptions
from tvmseg.choices import DEFAULT, Choices, Workload
from tvmseg.compiler.codegen import Code, generate_code
from tvmseg.compiler.entry_points import with_entry_points
from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.linking import link
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.ops import site_of
from tvmseg.compiler.passes.apply_choices import apply_choices
from tvmseg.compiler.pipeline import analysis_passes, graph_passes, kernel_passes
from tvmseg.onnx_file import read_model
from tvmseg.runtime.bundle import BUILD_LOG, SOURCE, Bundle, seal
from tvmseg.runtime.c_source import fill
from tvmseg.runtime.interface import DEFAULT_PREFIX, Interface, TensorSpec
from tvmseg.runtime.manifest import Manifest
from tvmseg.tuning.traces import Candidate
from tvmseg.tuning.trial import (
    CONTENTS,
    Call,
    Entrant,
    Trial,
    entry_name,
    padded_bytes,
    result_offsets,
)

TEMPLATE = Path(__file__).with_name("trial.c")
MOST_ROUNDS = 48
TURNS_NANOSECONDS = 50_000_000
"""For each candidate, over all its turns."""
Orders = frozenset[tuple[Workload, Choices]]


def write_trial(
    default: Path, candidates: Sequence[Candidate], inputs: int, is_timed: bool, folder: Path
) -> None:
    """`default` is the model's untuned bundle."""
    manifest, machine, options = _settings(default)
    functions: dict[tvm.ir.GlobalVar, tvm.ir.BaseFunc] = {}
    transforms = []
    for number, candidate in enumerate(candidates):
        orders = frozenset((w, c) for w, c in candidate.items() if not w.is_kernel and c.made)
        graph, asked = _graph(default, orders)
        graph = apply_choices(machine, partial(_chosen, candidate))(graph)
        run = relax.utils.copy_with_new_vars(graph["run"])
        functions |= {s: f for s, f in graph.functions_items() if s.name_hint != "run"}
        name = entry_name(number)
        functions[tvm.ir.GlobalVar(name)] = run.with_attr("global_symbol", name)
        transforms.append(asked)
    module = tvm.transform.Sequential(kernel_passes(machine, options))(tvm.IRModule(functions))
    code = generate_code(module, machine, DEFAULT_PREFIX, options, stamps=True)

    def call(symbol: tvm.ir.GlobalVar) -> Call:
        site = site_of(module[symbol])
        return Call(function=f"tvmseg_{symbol.name_hint}", workload=site.workload if site else None)

    trial = Trial(
        entrants=[
            Entrant(calls=[*map(call, code.calls[entry_name(number)])], transforms=asked)
            for number, asked in enumerate(transforms)
        ]
    )
    (folder / CONTENTS).write_text(trial.model_dump_json())
    _link(trial, code, manifest, machine, inputs, is_timed, folder)


def _chosen(candidate: Candidate, workload: Workload) -> Choices:
    return candidate.get(workload, DEFAULT)


@cache
def _settings(default: Path) -> tuple[Manifest, Machine, CallOptions]:
    manifest = Bundle.open(default).manifest
    options = CallOptions(
        manifest.input_encoding, manifest.mask_encoding, manifest.batch, manifest.threads
    )
    return manifest, Machine(manifest.target, manifest.precision, options.kernel_threads), options


@lru_cache(1)
def _analysed(default: Path) -> tvm.IRModule:
    module = with_entry_points(import_onnx(read_model(default / SOURCE)))
    module = tvm.IRModule({s: f for s, f in module.functions_items() if s.name_hint != "scores"})
    return tvm.transform.Sequential(analysis_passes(_settings(default)[0].precision))(module)


@lru_cache(2)
def _graph(default: Path, orders: Orders) -> tuple[tvm.IRModule, list[Workload]]:
    """As far as the kernels' choices, and its transforms."""
    _, machine, options = _settings(default)
    asked: dict[Workload, Choices] = {}

    def choose(workload: Workload) -> Choices:
        return asked.setdefault(workload, _chosen(dict(orders), workload))

    passes = tvm.transform.Sequential(graph_passes(machine, True, options, choose))
    return passes(_analysed(default)), [*asked]


def _link(
    trial: Trial,
    code: Code,
    real: Manifest,
    machine: Machine,
    inputs: int,
    is_timed: bool,
    folder: Path,
) -> None:
    count, (*offsets, result_bytes) = len(trial.entrants), result_offsets(real.outputs)
    input_bytes, rounds = padded_bytes(real.inputs[0]), MOST_ROUNDS if is_timed else 1
    names = [f"{DEFAULT_PREFIX}_{entry_name(number)}" for number in range(count)]
    fields = {
        **{"candidates": count, "inputs": inputs, "slots": trial.slots, "rounds": rounds},
        **{"input_bytes": input_bytes, "result_bytes": result_bytes},
        "own_bytes": code.workspace_bytes,
        "nanoseconds": is_timed * count * TURNS_NANOSECONDS,
        "output_types": ", ".join("char *" for _ in offsets),
        "outputs": ", ".join(f"now.results + {offset}" for offset in offsets),
        "kernels": ", ".join(f"{name}_kernels" for name in names),
        "tasks": ", ".join(f"{name}_task" for name in names),
    }
    fill(TEMPLATE, DEFAULT_PREFIX, fields, folder)

    # In whole words, since the kernels take a tensor to be aligned for its type.
    source = TensorSpec("inputs", (inputs, input_bytes // 4), "float32")
    outputs = [
        TensorSpec("results", (count, inputs, result_bytes // 8), "uint64"),
        TensorSpec("stacks", (count,), "int32"),
        TensorSpec("times", (rounds, count, inputs, trial.slots), "int64"),
    ]
    manifest = Manifest(
        target=real.target,
        precision=real.precision,
        inputs=[source],
        outputs=outputs,
        scores=None,
        threshold=None,
        threads=real.threads,
        c=None,
        prefix=DEFAULT_PREFIX,
        weight_bytes=len(code.weights),
        workspace_bytes=code.workspace_bytes + source.bytes + result_bytes,
    )
    interface = Interface.of(source, outputs, None, 0)
    link(code, machine, manifest, interface, folder, ["trial"])
    for unused in (SOURCE, BUILD_LOG):
        (folder / unused).touch()
    seal(folder, manifest)
