"""Give each function the encodings that its caller uses.

    f(x: float32): return mask  ->  f(grid: int8): x = Decode(grid); return PackBits(mask)

This comes after the analysis, which therefore sees the same graph whatever the encodings are.
"""

import tvm
from tvm import relax

from tvmseg.call_options import CallOptions
from tvmseg.compiler.encoding_ops import Decode, PackBits
from tvmseg.compiler.functions import bindings
from tvmseg.compiler.ops import dtype_of


def encode(options: CallOptions) -> tvm.transform.Pass:
    def wrap(
        function: relax.Function, _module: tvm.IRModule, _context: tvm.transform.PassContext
    ) -> relax.Function:
        normalize, steps = relax.BlockBuilder().normalize, list(bindings(function))
        (source,), result = function.params, function.body.body
        if grid := options.byte_grid:
            decoded, source = (
                source,
                relax.Var("grid", relax.TensorType(source.ty.shape, grid.dtype)),
            )
            steps.insert(0, relax.VarBinding(decoded, normalize(Decode.of(source, grid).to_call())))
        values = {step.var: step.value for step in steps}

        def bind(name: str, value: relax.Expr) -> relax.Var:
            value = normalize(value)
            steps.append(relax.VarBinding(relax.Var(name, value.ty), value))
            return steps[-1].var

        def packed(output: relax.Expr) -> relax.Expr:
            if isinstance(output.ty, relax.TupleType):
                fields = values.get(output, output).fields
                return bind("outputs", relax.Tuple([packed(field) for field in fields]))
            is_mask = dtype_of(output) == "bool"
            return bind("bits", PackBits(data=output).to_call()) if is_mask else output

        result = packed(result) if options.mask == "bits" else result
        body = relax.SeqExpr([relax.DataflowBlock(steps)], result)
        return relax.Function([source], body, result.ty, attrs=function.attrs)

    return relax.transform.function_pass(wrap, opt_level=0, name="Encode")
