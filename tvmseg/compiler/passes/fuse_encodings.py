"""Let the first kernel read the bytes, and the last one write the bits.

    Contract(Decode(grid))               ->  Contract(grid, full, unknown)
    PackBits(Contract(x, threshold))     ->  Contract(x, threshold, packs)

The division by `full` goes into the matrix. An invalid byte still makes a NaN for the guard to
find, so a contraction that has only a mask to put it in leaves such bytes to `Decode`.
"""

from dataclasses import replace
from functools import partial

import tvm
from tvm import relax

from tvmseg.compiler.encoding_ops import Decode, PackBits
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.ops import Contract
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def fuse_encodings(machine: Machine) -> tvm.transform.Pass:
    return rewrite_pass("FuseEncodings", partial(_fuse, machine))


def _fuse(machine: Machine, graph: Graph, call: relax.Call) -> relax.Expr | None:
    if (op := Contract.match(call)) and (decode := graph.producer(op.data, Decode)):
        if op.shift is not None or (op.threshold is not None and decode.unknown is not None):
            return None
        return graph.emit(replace(op, data=decode.data, full=decode.full, unknown=decode.unknown))
    if (pack := PackBits.match(call)) and machine.backend.gathers_flags:
        mask = graph.unshaped(pack.data)
        op = graph.producer(mask, Contract)
        if op and not graph.is_shared(mask) and pack.fills_bytes and op.inner % 8 == 0:
            return graph.reshape(graph.emit(replace(op, packs=True)), pack.out_shape)
    return None
