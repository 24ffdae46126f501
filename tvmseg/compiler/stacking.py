"""The markers by which a function of one item says what runs once for a chunk of items.

`stack` lays a tensor's values for all the chunk's items one after another, and `unstack` is each
item's own part of such a tensor. Neither is a kernel: `memory.py` makes them views, and the loop
over the items ends at the one and starts again at the other.
"""

from math import prod

import tvm
from tvm import relax

from tvmseg.compiler.functions import bindings
from tvmseg.compiler.ops import Shape, dtype_of, operator_name, shape_of

STACK, UNSTACK = MARKERS = "tvmseg.stack", "tvmseg.unstack"

for _name in MARKERS:
    tvm.ir.register_op_attr(_name, "FPurity", True)
    tvm.ir.register_op_attr(_name, "FInferType", lambda call, _: call.ty_args[0])


def stack(tensor: relax.Expr, items: int) -> relax.Call:
    return _marker(STACK, tensor, (items, prod(shape_of(tensor))))


def unstack(tensor: relax.Expr, shape: Shape) -> relax.Call:
    return _marker(UNSTACK, tensor, shape)


def _marker(name: str, tensor: relax.Expr, shape: Shape) -> relax.Call:
    result = relax.TensorType(shape, dtype_of(tensor))
    # TVM's printer warns of an unknown operator unless its call has attributes.
    return relax.Call(tvm.ir.Op.get(name), [tensor], {"rows": shape[0]}, ty_args=[result])


def chunk_items(function: relax.Function) -> int:
    stacks = (b.var for b in bindings(function) if operator_name(b.value) == STACK)
    return next((shape_of(tensor)[0] for tensor in stacks), 1)


def stage_numbers(function: relax.Function) -> dict[relax.Var, int]:
    """The earliest stage in which each tensor can be made. Each marker leads to the next."""
    numbers = dict.fromkeys(function.params, 0)
    for binding in bindings(function):
        latest = max((numbers[var] for var in relax.analysis.free_vars(binding.value)), default=0)
        numbers[binding.var] = latest + (operator_name(binding.value) in MARKERS)
    return numbers


def is_stacked(stage: int) -> bool:
    """Whether it runs once for the chunk, and not once for each item."""
    return stage % 2 == 1
