"""Spell the encodings that no kernel has taken in as plain formulas, for the general rules.

    Decode(grid)    ->  float(grid) / full
    PackBits(mask)  ->  mask[..., 0::8] + 2 * mask[..., 1::8] + ... + 128 * mask[..., 7::8]

The division is a true one, so that a byte grid gives the results of its float32 values.
"""

from functools import partial, reduce
from operator import add

import tvm
from tvm import relax, te, tirx

from tvmseg.compiler.encoding_ops import Decode, PackBits
from tvmseg.compiler.ops import dtype_of, shape_of
from tvmseg.compiler.rewriting import Graph, rewrite_pass
from tvmseg.encodings import UNKNOWN, ByteGrid


def lower_encodings() -> tvm.transform.Pass:
    return rewrite_pass("LowerEncodings", _lower)


def _lower(graph: Graph, call: relax.Call) -> relax.Expr | None:
    emit = graph.builder.emit_te
    if decode := Decode.match(call):
        return emit(partial(_decoded, decode), decode.data, primfunc_name_hint="decode")
    if (pack := PackBits.match(call)) and not pack.fills_bytes:
        return emit(partial(_packed, pack), pack.data, primfunc_name_hint="pack_bits")
    return None


def _decoded(op: Decode, grid: te.Tensor) -> te.Tensor:
    full = tirx.const(op.full, "float32")
    may_be_invalid = ByteGrid(dtype_of(op.data), op.full, op.unknown).invalid_byte is not None

    def cell(*at: tirx.Var) -> tirx.Expr:
        byte = grid(*at).astype("int32")
        value, is_valid = byte.astype("float32"), tirx.all(byte >= 0, byte <= op.full)
        if op.unknown is not None:
            is_unknown = tirx.EQ(byte, tirx.const(op.unknown, "int32"))
            value = tirx.Select(is_unknown, full * UNKNOWN, value)
            is_valid = tirx.any(is_valid, is_unknown)
        if not may_be_invalid:
            return value / full
        # NaN is made as 0 / 0, since Hexagon may drop one that is selected.
        valid = is_valid.astype("float32")
        return value * valid / (full * valid)

    return te.compute(grid.shape, cell)


def _packed(op: PackBits, mask: te.Tensor) -> te.Tensor:
    shape = shape_of(op.data)

    def bit(line: list[tirx.Var], byte: tirx.Var, number: int) -> tirx.Expr:
        cell = 8 * byte + number
        value = mask(*line, cell).astype("uint8") * tirx.const(1 << number, "uint8")
        return tirx.if_then_else(cell < shape[-1], value, tirx.const(0, "uint8"))

    def cells(*at: tirx.Var) -> tirx.Expr:
        if not shape:
            return mask().astype("uint8")
        *line, byte = at
        return reduce(add, (bit(line, byte, number) for number in range(min(8, shape[-1]))))

    return te.compute(op.out_shape, cells)
