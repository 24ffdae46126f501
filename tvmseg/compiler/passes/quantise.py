"""Round the dense weights to float16 or int8 and, for int8, choose the transforms' integers.

    Dense(x, float weight)  ->  Dense(x, int8 or float16 weight, steps, bits)
    Contract(x)             ->  Contract(x, bits=16 or 32), or as it was

There is no calibration (see `rounding.py`). Each kernel scales its own input at run time, so that
the worst such input, every sign aligned with a row of weights, still fits its sums. Nothing can
saturate or wrap.
"""

from dataclasses import dataclass, field, replace
from math import floor, log2

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.machine import Machine
from tvmseg.compiler.ops import Contract, Dense
from tvmseg.compiler.rewriting import Graph, rewrite_pass
from tvmseg.compiler.rounding import Moments, moments_after_relu, round_to_float16, round_to_int8

OPERAND_BITS = 14
"""2**14 is the largest power of two in an int16."""
ACCUMULATOR_LIMIT = 2**31 - 1
SPARE_WEIGHTS = 2**16
"""In each layer, for a second byte of the weights of the inputs that matter most. A deeper
network gets as many more for each layer, since their errors add up."""
LEAST_COLUMNS = 64
"""For fewer, the conversions cost as much as 16 bits save."""
MOST_FREQUENCIES = 128
"""The roundings of more terms would add up to as much as those of the weights."""
MOST_UNEVEN = {16: 8, 32: 128}
"""By the bits of a value: how much smaller a frequency's row may be, which shares their scale."""
LONGEST_SUM = 5000
"""Its cells, which set its step, times the square root of its terms, whose roundings add up."""


def quantise(machine: Machine) -> tvm.transform.Pass:
    return rewrite_pass("Quantise", _Quantiser(machine).rewrite)


@dataclass
class _Quantiser:
    machine: Machine
    moments: dict[relax.Expr, Moments | None] = field(default_factory=dict)
    """Of the outputs of the layers that end in a ReLU."""

    def rewrite(self, graph: Graph, call: relax.Call) -> relax.Expr | None:
        if dense := Dense.match(call):
            return self._layer(graph, dense)
        if (contract := Contract.match(call)) and self.machine.fixed_point:
            return graph.emit(replace(contract, bits=self._bits(graph, contract)))
        return None

    def _bits(self, graph: Graph, op: Contract) -> int:
        """16 where the sums are short. Others need 32, in which floats are as fast as integers."""
        backend, (frequencies, cells) = self.machine.backend, op.matrix.shape
        if op.inverse:
            is_short = frequencies <= MOST_FREQUENCIES and not op.full
        else:
            # A model's own input is likely to be from 0 to 1, and bytes always are.
            is_input = isinstance(graph.definition(op.data), relax.Var) and op.shift is None
            is_unit = op.full or (is_input and backend.narrows_probabilities)
            depth = op.line_multiplies / frequencies
            is_short = is_unit and op.threshold is None and cells**2 * depth <= LONGEST_SUM**2
        peaks = np.abs(op.matrix).max(axis=1).astype(np.float64)
        unevenness = peaks.max() / peaks.min(where=peaks > 0, initial=np.inf)
        if is_short and op.inner >= LEAST_COLUMNS and unevenness <= MOST_UNEVEN[16]:
            return 16
        return 0 if backend.has_vector_floats or unevenness > MOST_UNEVEN[32] else 32

    def _layer(self, graph: Graph, op: Dense) -> relax.Expr:
        if not self.machine.fixed_point:
            rounded, bits, after = round_to_float16(op.weight), 0, None
        else:
            before = self.moments.get(graph.definition(op.data))
            if before and not np.array_equal(op.index[0], np.arange(len(before.sizes))):
                before = None
            spare = SPARE_WEIGHTS * max(1, graph.count(Dense) - 1)
            rounded = round_to_int8(op.weight, before, spare)
            worst_sum = max(1, int(np.abs(rounded.weight).sum(axis=0, dtype=np.int64).max()))
            bits = min(OPERAND_BITS, floor(log2(ACCUMULATOR_LIMIT / worst_sum)))
            after = moments_after_relu(op.weight, rounded, before) if op.relu else None
        result = graph.emit(
            replace(
                op,
                index=np.ascontiguousarray(op.index[:, rounded.rows]),
                weight=rounded.weight,
                input_steps=rounded.input_steps,
                output_steps=rounded.output_steps,
                bits=bits,
            )
        )
        self.moments[graph.definition(result)] = after
        return result
