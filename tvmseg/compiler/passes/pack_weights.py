"""Fit each kernel to this machine's registers and cache, and lay out the weights to match.

    Contract(x, matrix)         ->  Contract(x, matrix, strip, block)
    Dense(x, weight[500, 500])  ->  Dense(x, weight[8, 504, 64, 1])

Dense weights become panels, padded with zeros to whole vectors. Each layout is defined beside the
kernel that reads it.
"""

from functools import partial

import tvm
from tvm import relax

from tvmseg.compiler.kernels.contract import tile_contract
from tvmseg.compiler.kernels.dense import pack_dense
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.ops import Contract, Dense
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def pack_weights(machine: Machine) -> tvm.transform.Pass:
    return rewrite_pass("PackWeights", partial(_pack, machine))


def _pack(machine: Machine, graph: Graph, call: relax.Call) -> relax.Expr | None:
    if contract := Contract.match(call):
        return graph.emit(tile_contract(contract, machine.at(contract.site)))
    if dense := Dense.match(call):
        return graph.emit(pack_dense(dense, machine.at(dense.site)))
    return None
