"""Make a function also report whether its input holds NaN or infinity.

    return mask  ->  return mask, NotFinite(Contract(Transpose(Contract(x))))

Every input element is multiplied into some output of a contraction, and no sum or product brings
NaN or infinity back to a number. So the check reads the smallest tensor that only contractions
and transposes separate from the input: some hundred elements, not the whole grid.
An invalid byte is decoded as NaN, so the same check finds it.
"""

from math import prod

import tvm
from tvm import relax

from tvmseg.compiler.encoding_ops import Decode
from tvmseg.compiler.functions import bindings
from tvmseg.compiler.ops import Contract, NotFinite, Op, Transpose, dtype_of, shape_of
from tvmseg.encodings import ByteGrid


def guard_input(grid: ByteGrid | None = None) -> tvm.transform.Pass:
    def guard(
        function: relax.Function, _module: tvm.IRModule, _context: tvm.transform.PassContext
    ) -> relax.Function:
        steps, witness = list(bindings(function)), _witness(function)

        def bind(name: str, op: Op) -> relax.Var:
            call = relax.BlockBuilder().normalize(op.to_call())
            steps.append(relax.VarBinding(relax.Var(name, call.ty), call))
            return steps[-1].var

        if grid and witness.same_as(function.params[0]):  # No output reads the bytes.
            witness = bind("decode", Decode.of(witness, grid))
        status = bind("status", NotFinite(data=witness))
        body = relax.SeqExpr(
            [relax.DataflowBlock(steps)], relax.Tuple([function.body.body, status])
        )
        result = relax.TupleType([function.ret_ty, status.ty])
        return relax.Function(function.params, body, result, attrs=function.attrs)

    return relax.transform.function_pass(guard, opt_level=0, name="GuardInput")


def _witness(function: relax.Function) -> relax.Var:
    witnesses = [function.params[0]]
    for binding in bindings(function):
        op = Op.match(binding.value)
        keeps_all = (
            isinstance(op, Decode)
            or (isinstance(op, Contract) and op.threshold is None)
            or (isinstance(op, Transpose) and op.out_rows >= op.columns)
        )
        if op and keeps_all and any(op.data.same_as(witness) for witness in witnesses):
            witnesses.append(binding.var)
    return min(witnesses, key=lambda each: (dtype_of(each) != "float32", prod(shape_of(each))))
