"""The functions that a bundle offers."""

import tvm
from tvm import relax

from tvmseg.compiler.functions import bindings
from tvmseg.compiler.threshold import Threshold, match_threshold


def with_entry_points(module: tvm.IRModule) -> tvm.IRModule:
    """Rename `main` to `run`, and add `scores` if one of its outputs is a threshold."""
    main = relax.transform.CanonicalizeBindings()(module)["main"]
    functions = {symbol: f for symbol, f in module.functions_items() if symbol.name_hint != "main"}
    entries = {"run": main}
    if threshold := main_output(main)[1]:
        scores = relax.Var("scores", threshold.scores.ty)
        block = relax.DataflowBlock([*bindings(main), relax.VarBinding(scores, threshold.scores)])
        function = relax.Function(main.params, relax.SeqExpr([block], scores), scores.ty)
        entries["scores"] = relax.analysis.remove_all_unused(
            relax.utils.copy_with_new_vars(function)
        )
    for name, function in entries.items():
        functions[tvm.ir.GlobalVar(name)] = function.with_attr("global_symbol", name)
    return tvm.IRModule(functions)


def main_output(function: relax.Function) -> tuple[int, Threshold | None]:
    """The number of the first output that is a threshold, and that; or else 0 and None."""
    values = {binding.var: binding.value for binding in bindings(function)}

    def definition(expr: relax.Expr) -> relax.Expr:
        return definition(values[expr]) if expr in values else expr

    result = definition(function.body.body)
    for number, output in enumerate(result.fields if isinstance(result, relax.Tuple) else [result]):
        threshold = match_threshold(definition(output))
        if threshold and isinstance(threshold.scores, relax.Var):
            return number, threshold
    return 0, None
