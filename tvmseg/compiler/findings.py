"""Says in words what pruning did to each transform, or why it could not."""

from dataclasses import dataclass

from tvm import relax

from tvmseg.compiler.elementwise import operands_of
from tvmseg.compiler.functions import bindings
from tvmseg.compiler.ops import ZERO, Select, Shape, Transform, operator_name
from tvmseg.compiler.uses import Uses


@dataclass(frozen=True)
class Findings:
    has_mask: bool
    kept: int | None
    """How many outputs of the first pruned transform are read."""
    sentences: list[str]


def explain(before: relax.Function, after: relax.Function) -> Findings:
    """Compare a function before and after `Prune`."""
    uses, values = Uses(before), {binding.var: binding.value for binding in bindings(before)}
    # Pruning keeps the order of the transforms, and drops only one of which nothing is demanded.
    whole = {
        tensor: transform
        for tensor, transform in _transforms(before).items()
        if tensor not in uses.demanded or uses.demanded[tensor].any()
    }
    pairs = [*zip(whole.items(), _transforms(after).values(), strict=False)]
    has_mask = any(new.multiplies < old.multiplies for (_, old), new in pairs)
    # Dense layers are meant to be whole, but a 1-D transform looks like the largest of them.
    largest = None if has_mask else max(whole.values(), key=_rank, default=None)
    sentences, kept = [], None
    for (tensor, old), new in pairs:
        title = f"The transform from {_size(old.shape)} to {_size(old.out_shape)}"
        if new.multiplies < old.multiplies:
            sentences.append(f"{title} is pruned: {_size(new.shape)} to {_size(new.out_shape)}.")
            if kept is None and tensor in uses.demanded and new.out_shape != old.out_shape:
                kept = int(uses.demanded[tensor].sum())
        elif not old.is_dense or old is largest:
            reasons = f"{_why_demanded(uses, tensor)}, and {_why_unknown(values, old.data)}"
            sentences.append(f"{title} is computed whole: {reasons}.")
    nothing = ["The graph has no product with a constant matrix, so there is nothing to prune."]
    return Findings(has_mask, kept, sentences or nothing)


def _rank(transform: Transform) -> tuple[bool, int]:
    return not transform.is_dense, transform.multiplies


def _transforms(function: relax.Function) -> dict[relax.Var, Transform]:
    return {b.var: op for b in bindings(function) if (op := Transform.match(b.value))}


def _size(shape: Shape) -> str:
    return "×".join(str(length) for length in shape if length > 1) or "1"


def _name(call: relax.Expr) -> str:
    if operator_name(call) == "relax.call_tir":
        return str(call.args[0].name_hint)
    return operator_name(call).rpartition(".")[2].replace("transform", "the next product")


def _why_demanded(uses: Uses, tensor: relax.Var) -> str:
    if tensor in uses.demanded:
        return "the gather touches every frequency of every axis"
    while True:
        reader = min(uses.readers[tensor], key=_is_gather)
        result = uses.tensor_of(reader)
        if result is None or not (operands_of(reader) or Select.match(reader)):
            return f"{_name(reader) or 'the output'} needs all of its result"
        tensor = result


def _is_gather(call: relax.Expr) -> bool:
    select = Select.match(call)
    return select is not None and not select.is_permutation


def _why_unknown(values: dict[relax.Var, relax.Expr], tensor: relax.Expr) -> str:
    while (value := values.get(tensor)) is not None:
        select = Select.match(value)
        if select is None:
            return f"no part of what {_name(value) or 'it'} gives it is known to be zero"
        if select.index.min() == ZERO:
            return "the scatter touches every frequency of every axis"
        tensor = select.data
    return "it reads the input"
