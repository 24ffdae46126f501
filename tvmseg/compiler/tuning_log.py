"""How tuning knows a model again, and what a compile reports of the records that it used."""

from hashlib import sha256

import onnx
import tvm
from tvm import relax

from tvmseg.call_options import CallOptions
from tvmseg.compiler.functions import bindings
from tvmseg.compiler.ops import operator_name, site_of
from tvmseg.records.matching import Advice
from tvmseg.runtime.build_log import TuningLog


def model_key(analysed: tvm.IRModule, options: CallOptions) -> str:
    """Of the pruned graph's operators and shapes, and of how it is called. Not of its weights."""
    steps = [
        (operator_name(binding.value), str(binding.var.ty))
        for symbol, function in analysed.functions_items()
        if isinstance(function, relax.Function) and symbol.name_hint != "scores"
        for binding in bindings(function)
        if operator_name(binding.value)
    ]
    return sha256(repr((steps, options.words)).encode()).hexdigest()[:12]


def weights_key(model: onnx.ModelProto) -> str:
    """Of all its constants, the threshold among them."""
    digest = sha256()
    for part in (*model.graph.initializer, *model.graph.node):
        digest.update(part.SerializeToString())
    return digest.hexdigest()[:12]


def tuning_log(module: tvm.IRModule, advice: Advice) -> TuningLog:
    """For the workloads of `run`, which is what tuning measures."""
    uses = [use for workload, use in advice.uses.items() if not workload.is_kernel]
    for binding in bindings(module["run"]):
        if operator_name(binding.value) == "relax.call_tir":
            symbol = binding.value.args[0]
            if site := site_of(module[symbol]):
                uses.append(
                    advice.uses[site.workload].model_copy(update={"kernel": symbol.name_hint})
                )
    return TuningLog(
        model_key=advice.model_key,
        weights_key=advice.weights_key,
        uses=uses,
        unreadable=advice.shelf.unreadable,
    )
