"""Hexagon's 128-byte vector extension, integers only."""

from functools import cache

import numpy as np
from tvm import s_tir, tirx
from tvm.script.ir_builder import IRBuilder
from tvm.tirx.script import builder as T

from tvmseg.compiler.backends import Backend

VECTOR_BYTES = 128
HALFWORDS = VECTOR_BYTES // 2


def _instruction(name: str, dtype: str, *operands: tirx.Expr) -> tirx.Expr:
    return T.call_llvm_pure_intrin(dtype, f"llvm.hexagon.V6.{name}.128B", *operands)


def _multiply_add(total: tirx.Expr, scalar: tirx.Expr, halfwords: tirx.Expr) -> tirx.Expr:
    # vmpy sends even lanes to one register and odd lanes to the other; shuffling its operand
    # first leaves the pair in plain order. A tile's rows share that shuffle.
    shuffled = _instruction("vshuffh", "int32x32", T.reinterpret("int32x32", halfwords))
    both_halves = T.reinterpret("int32", T.broadcast(scalar, 2))
    return _instruction("vmpyh.acc", "int32x64", total, shuffled, both_halves)


def _definition(dtype: str, lanes: int, scope: str, as_instructions: bool) -> tirx.PrimFunc:
    with IRBuilder() as builder, T.prim_func(s_tir=True):
        scalar = T.arg("scalar", T.buffer((1,), "int16", offset_factor=1, align=1))
        vector = T.arg("vector", T.buffer((lanes,), dtype, offset_factor=1, align=1))
        total = T.arg("total", T.buffer((lanes,), "int32", offset_factor=1, scope=scope))
        with T.sblock("root"):
            T.reads(total[0:lanes], scalar[0], vector[0:lanes])
            T.writes(total[0:lanes])
            if as_instructions:
                halfwords = T.Bind(T.cast(vector[T.ramp(0, 1, lanes)], f"int16x{lanes}"))
                for start in range(0, lanes, HALFWORDS):
                    part = T.ramp(start, 1, HALFWORDS)
                    operand = tirx.Shuffle([halfwords], list(range(start, start + HALFWORDS)))
                    T.buffer_store(total, _multiply_add(total[part], scalar[0], operand), [part])
            else:
                with T.serial(lanes) as loop, T.sblock("update"):
                    lane = T.axis.spatial(lanes, loop)
                    product = T.cast(scalar[0], "int32") * T.cast(vector[lane], "int32")
                    T.buffer_store(total, total[lane] + product, [lane])
    return builder.get()


@cache
def widening_multiply_add(dtype: str, scope: str) -> tuple[str, int]:
    name, lanes = (
        f"tvmseg.hvx.multiply_add.{dtype}.{scope}",
        VECTOR_BYTES // np.dtype(dtype).itemsize,
    )
    meaning, instructions = (_definition(dtype, lanes, scope, real) for real in (False, True))
    s_tir.TensorIntrin.register(name, meaning, instructions)
    return name, lanes


BACKEND = Backend(
    architectures=("hexagon",),
    has_vector_floats=False,
    scalar_registers=0,
    multiplies_in_flight=2,
    mask_run=VECTOR_BYTES,
    needed_features=("+hvxv", "+hvx-length128b"),
    widening_multiply_add=widening_multiply_add,
)
