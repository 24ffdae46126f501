"""Who reads each tensor of a function, and which of its elements can reach a result."""

from collections import defaultdict
from functools import cached_property

import numpy as np
from tvm import relax

from tvmseg.compiler.elementwise import operands_of, vanishes
from tvmseg.compiler.functions import bindings, is_static
from tvmseg.compiler.indexing import joined_by, unjoined
from tvmseg.compiler.ops import ZERO, Select, Transform, array_of, shape_of


class Uses:
    def __init__(self, function: relax.Function) -> None:
        self._bindings = list(bindings(function))
        self.readers: dict[relax.Var, list[relax.Expr]] = defaultdict(list)
        for value in (*(binding.value for binding in self._bindings), function.body.body):
            for tensor in relax.analysis.free_vars(value):
                self.readers[tensor].append(value)
        self._tensors = {binding.value: binding.var for binding in self._bindings}

    def tensor_of(self, call: relax.Expr) -> relax.Var | None:
        """None for a call inside a branch."""
        return self._tensors.get(call)

    @cached_property
    def demanded(self) -> dict[relax.Var, np.ndarray]:
        """For the tensors that are read only in part: which elements are.

        A constant gather demands what it reads. Going backwards, an elementwise operator passes
        that on, and a transform demands the lines of its demanded outputs.
        """
        demanded: dict[relax.Var, np.ndarray] = {}
        reads: dict[relax.Var, list[np.ndarray]] = defaultdict(list)
        for binding in reversed(self._bindings):
            tensor, parts = binding.var, reads.pop(binding.var, [])
            is_known = parts and len(parts) == len(self.readers[tensor])
            if is_known and not (union := np.logical_or.reduce(parts)).all():
                demanded[tensor] = union
            if is_static(binding.value):
                for source, part in _reads(binding.value, demanded.get(tensor)).items():
                    reads[source].append(part)
        return demanded


def _reads(call: relax.Call, wanted: np.ndarray | None) -> dict[relax.Var, np.ndarray]:
    """What `call` reads to make the `wanted` elements. A tensor left out is read whole."""
    if select := Select.match(call):
        index = select.index if wanted is None else select.index[wanted]
        read = np.zeros(shape_of(select.data), bool)
        read.flat[index[index != ZERO]] = True
        return {select.data: read}
    if wanted is not None and (transform := Transform.match(call)):
        lines = wanted.any(axis=tuple(transform.axes), keepdims=True)
        read = np.broadcast_to(lines, transform.shape)
        return {transform.data: read.reshape(shape_of(transform.data))}
    if wanted is not None and (joined := joined_by(call)):
        parts = zip(joined, unjoined(call, wanted), strict=True)
        return dict(parts) if len(set(joined)) == len(joined) else {}
    if operands := operands_of(call):
        # A product with a constant zero reads nothing there.
        zeros = [np.False_ if (k := array_of(each)) is None else k == 0 for each in operands]
        read = ~vanishes(call, zeros) & (True if wanted is None else wanted)
        return {each: read for each in operands if shape_of(each) == shape_of(call)}
    return {}
