"""The functions that a bundle offers."""

import tvm
from tvm import relax

from tvmseg.compiler.rewriting import bindings
from tvmseg.compiler.threshold import match_threshold


def with_entry_points(module: tvm.IRModule) -> tvm.IRModule:
    """Rename `main` to `run`, and add `scores` if it ends in a threshold."""
    main = relax.transform.CanonicalizeBindings()(module)["main"]
    functions = {symbol: f for symbol, f in module.functions_items() if symbol.name_hint != "main"}
    entries = {"run": main}
    steps = list(bindings(main))
    returns_last_step = steps and steps[-1].var.same_as(main.body.body)
    if returns_last_step and (threshold := match_threshold(steps[-1].value)):
        scores = relax.Var("scores", threshold.scores.ty)
        block = relax.DataflowBlock([*steps[:-1], relax.VarBinding(scores, threshold.scores)])
        function = relax.Function(main.params, relax.SeqExpr([block], scores), scores.ty)
        entries["scores"] = relax.utils.copy_with_new_vars(function)
    for name, function in entries.items():
        functions[tvm.ir.GlobalVar(name)] = function.with_attr("global_symbol", name)
    return tvm.IRModule(functions)
