"""Evaluate the calls whose arguments are all constant, so that the later passes see constants.

    matmul(x, permute_dims(const))  ->  matmul(x, const)

TVM's own folding compiles a kernel for each call, and warns about gathers that it then leaves
alone. So it gets one constant call at a time, and only those that NumPy cannot do at once.
"""

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.indexing import MOVEMENTS, moved, moved_tensors
from tvmseg.compiler.ops import array_of, constant, dtype_of, operator_name, shape_of
from tvmseg.compiler.rewriting import Graph, rewrite_pass


def fold_constants() -> tvm.transform.Pass:
    return rewrite_pass("FoldConstants", _fold)


def _fold(graph: Graph, call: relax.Call) -> relax.Expr | None:
    if operator_name(call) in ("relax.shape_of", "relax.shape_to_tensor"):
        return _fold_shape(call)
    if not operator_name(call) or not isinstance(call.ty, relax.TensorType):
        return None
    args = [_constant(graph, arg) for arg in call.args]
    call = graph.builder.normalize(relax.Call(call.op, args, call.attrs, call.ty_args))
    is_variable = relax.analysis.free_vars(call) or relax.analysis.all_global_vars(call)
    if is_variable and operator_name(call) != "relax.zeros_like":
        return call
    if (result := _in_numpy(call)) is not None:
        return constant(np.asarray(result, dtype_of(call)))
    builder = relax.BlockBuilder()
    with builder.function("main", []):
        with builder.dataflow():
            output = builder.emit_output(builder.emit(call))
        builder.emit_func_output(output)
    folded = relax.transform.CanonicalizeBindings()(relax.transform.FoldConstant()(builder.get()))
    result = folded["main"].body.body
    return result if isinstance(result, tvm.ir.GenericConst) else call


def _in_numpy(call: relax.Call) -> np.ndarray | None:
    name = operator_name(call)
    if name in ("relax.zeros", "relax.zeros_like"):
        return np.zeros(shape_of(call))
    if name not in MOVEMENTS:
        return None
    arrays = [array for each in moved_tensors(call) if (array := array_of(each)) is not None]
    return moved(call, arrays) if arrays and len(arrays) == len(moved_tensors(call)) else None


def _fold_shape(call: relax.Call) -> relax.Expr | None:
    if isinstance(call.ty, relax.ShapeType):
        return relax.ShapeExpr(shape_of(call.args[0]))
    lengths = call.args[0].ty.values
    if lengths is None or not all(isinstance(length, tvm.tirx.IntImm) for length in lengths):
        return None
    return relax.const([int(length) for length in lengths], "int64")


def _constant(graph: Graph, arg: relax.Expr) -> relax.Expr:
    if isinstance(arg, relax.Tuple):
        return relax.Tuple([_constant(graph, item) for item in arg.fields])
    definition = graph.definition(arg)
    return definition if isinstance(definition, tvm.ir.GenericConst) else arg
