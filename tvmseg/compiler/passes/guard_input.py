"""Make a function also report whether its input holds NaN or infinity.

    return mask  ->  return mask, NotFinite(Contract(Transpose(Contract(x))))

Every input element is multiplied into some output of a contraction, and no sum or product brings
NaN or infinity back to a number. So the check reads the smallest tensor that only contractions
and transposes separate from the input: some hundred elements, not the whole grid.
"""

from math import prod

import tvm
from tvm import relax

from tvmseg.compiler.functions import bindings
from tvmseg.compiler.ops import Contract, NotFinite, Op, Transpose, shape_of


def guard_input() -> tvm.transform.Pass:
    def guard(
        function: relax.Function, _module: tvm.IRModule, _context: tvm.transform.PassContext
    ) -> relax.Function:
        check = relax.BlockBuilder().normalize(NotFinite(data=_witness(function)).to_call())
        status = relax.Var("status", check.ty)
        block = relax.DataflowBlock([*bindings(function), relax.VarBinding(status, check)])
        body = relax.SeqExpr([block], relax.Tuple([function.body.body, status]))
        result = relax.TupleType([function.ret_ty, check.ty])
        return relax.Function(function.params, body, result, attrs=function.attrs)

    return relax.transform.function_pass(guard, opt_level=0, name="GuardInput")


def _witness(function: relax.Function) -> relax.Var:
    witnesses = [function.params[0]]
    for binding in bindings(function):
        op = Op.match(binding.value)
        keeps_all = (isinstance(op, Contract) and op.threshold is None) or (
            isinstance(op, Transpose) and op.out_rows >= op.columns
        )
        if op and keeps_all and any(op.data.same_as(witness) for witness in witnesses):
            witnesses.append(binding.var)
    return min(witnesses, key=lambda witness: prod(shape_of(witness)))
