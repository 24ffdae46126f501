"""Turn the constants into integers: 8 bits for dense weights, 16 for bases and small layers.

    Dense(x, float weight)     ->  Dense(x, int8 weight, steps, data_bits)
    Contract(x, float matrix)  ->  Contract(x, int16 matrix, exponent, data_bits)

There is no calibration. Each kernel scales its own input at run time to at most 2**data_bits,
and the scales here are chosen so that the worst such input, every sign aligned with a row of
weights, still fits a 32-bit accumulator. Nothing can saturate or wrap.
"""

from dataclasses import replace
from math import floor, log2

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.ops import Contract, Dense
from tvmseg.compiler.rewriting import Graph, rewrite_pass

OPERAND_BITS = 14
"""2**14 is the largest power of two in an int16."""
ACCUMULATOR_LIMIT = 2**31 - 1
INT8_LIMIT = 127
SMALL_LAYER = 128 * 256
"""A layer of at most this many weights keeps 12 bits, in 16. It is not bound by memory, and its
short sums average away too little of the rounding."""
SMALL_LAYER_LIMIT = 2047


def quantise() -> tvm.transform.Pass:
    return rewrite_pass("Quantise", _quantise)


def _quantise(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if contract := Contract.match(call):
        return graph.emit(_quantise_contract(contract))
    if dense := Dense.match(call):
        return graph.emit(_quantise_dense(dense))
    return None


def _quantise_contract(op: Contract) -> Contract:
    summed = 0 if op.inverse else 1
    terms = op.matrix.shape[summed]
    # Each level of folding doubles the range of what is multiplied.
    folded_bits = 0 if op.inverse else len(op.bands) - 1
    data_bits = min(OPERAND_BITS - folded_bits, floor((31 - log2(terms)) / 2))
    magnitudes = np.abs(op.matrix, dtype=np.float64)
    if not magnitudes.any():
        return replace(op, matrix=op.matrix.astype(np.int16), data_bits=data_bits)
    # Rounding adds less than one unit to each term.
    room = (ACCUMULATOR_LIMIT >> data_bits) - terms
    scale = min(room / magnitudes.sum(axis=summed).max(), 2**OPERAND_BITS / magnitudes.max())
    exponent = -floor(log2(scale))
    matrix = np.rint(np.ldexp(op.matrix.astype(np.float64), -exponent)).astype(np.int16)
    return replace(op, matrix=matrix, matrix_exponent=exponent, data_bits=data_bits)


def _quantise_dense(op: Dense) -> Dense:
    is_small = op.weight.size <= SMALL_LAYER
    limit, dtype = (SMALL_LAYER_LIMIT, np.int16) if is_small else (INT8_LIMIT, np.int8)
    weight, input_steps, output_steps = _equalise(op.weight, limit)
    integers = np.rint(weight).astype(dtype)
    worst_sum = max(1, int(np.abs(integers).sum(axis=0, dtype=np.int64).max()))
    return replace(
        op,
        weight=integers,
        input_steps=input_steps,
        output_steps=output_steps,
        data_bits=min(OPERAND_BITS, floor(log2(ACCUMULATOR_LIMIT / worst_sum))),
    )


def _equalise(weight: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scale the rows and columns so that each uses the whole range up to `limit`."""

    def divide(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return np.divide(values, steps, out=np.zeros_like(values), where=steps > 0)

    # Measured against each output's own size, or the few large outputs would set every step.
    output_sizes = np.sqrt(np.mean(np.square(weight, dtype=np.float64), axis=0))
    if output_sizes.any():
        output_sizes /= output_sizes.max()
    input_steps = np.abs(divide(weight, output_sizes.astype(np.float32))).max(axis=1)
    weight = divide(weight, input_steps[:, None])
    output_steps = np.abs(weight).max(axis=0) / np.float32(limit)
    return np.clip(divide(weight, output_steps), -limit, limit), input_steps, output_steps
