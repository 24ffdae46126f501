"""Ask what tuning chose for each kernel, and leave that on its operator.

    Contract(x, 3 levels, turns)  ->  Contract(x, 2 levels, site)
    Dense(x, skip_zeros)          ->  Dense(x, site)

Fewer folds, and skipping nothing, only do more of the same arithmetic. The kernels read the other
choices from the site.
"""

from dataclasses import replace
from functools import partial

import tvm
from tvm import relax

from tvmseg.choices import Choices, Chooser, Site, Workload
from tvmseg.compiler.factoring import factorise
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.ops import Contract, Dense
from tvmseg.compiler.passes.skip_columns import may_skip
from tvmseg.compiler.rewriting import Graph, rewrite_pass

FEW_FREQUENCIES = 12
"""For so few, an inverse's third fold adds more than it saves in multiplies."""


def apply_choices(machine: Machine, choose: Chooser) -> tvm.transform.Pass:
    return rewrite_pass("ApplyChoices", partial(_apply, machine, choose))


def _apply(machine: Machine, choose: Chooser, graph: Graph, call: relax.Call) -> relax.Expr | None:
    if contract := Contract.match(call):
        is_skippable = may_skip(contract) and machine.backend.has_vector_floats
        workload = _contract_workload(contract, is_skippable)
        site = Site(workload=workload, choices=choose(workload))
        if is_skippable and site.choices.skips is not None:
            contract = replace(contract, skips=site.choices.skips)
        return graph.emit(replace(_refolded(contract, site.choices), site=site))
    if dense := Dense.match(call):
        is_sparse = dense.skip_zeros and len(dense.index) == 1
        sizes = *dense.index.shape, len(dense.bias)
        workload = Workload(kind="dense", traits=("sparse",) * is_sparse, sizes=sizes)
        site = Site(workload=workload, choices=choose(workload))
        skips = is_sparse and site.choices.skips is not False
        return graph.emit(replace(dense, skip_zeros=skips, site=site))
    return None


def _contract_workload(op: Contract, is_skippable: bool) -> Workload:
    traits = {
        "folded": op.levels > 0,
        f"int{op.bits}": op.bits > 0,
        "bytes": op.full > 0,
        "threshold": op.threshold is not None,
        "skippable": is_skippable,
        "packed": op.packs,
    }
    return Workload(
        kind="inverse" if op.inverse else "forward",
        traits=tuple(name for name, applies in traits.items() if applies),
        sizes=(op.outer, *op.matrix.shape[::-1], op.inner),
    )


def _refolded(op: Contract, choices: Choices) -> Contract:
    usual = 2 if op.inverse and len(op.matrix) <= FEW_FREQUENCIES else op.levels
    levels = min(op.levels, usual if choices.levels is None else choices.levels)
    turns = levels > 1 and (op.turns if choices.turns is None else choices.turns)
    # 16 bits were chosen for sums of this length, and longer ones would round worse.
    if op.bits == 16 or (levels, turns) == (op.levels, op.turns):
        return op
    multiplies = factorise(op.matrix, levels, turns, op.inverse).multiplies
    return replace(op, levels=levels, turns=turns, line_multiplies=multiplies)
