"""Places every tensor of a lowered function: in the caller's memory, weights or workspace."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.functions import bindings
from tvmseg.compiler.machine import round_up
from tvmseg.compiler.ops import array_of, operator_name
from tvmseg.errors import TvmsegError
from tvmseg.runtime.interface import WORKSPACE_ALIGNMENT, output_labels

ALIGNMENT = WORKSPACE_ALIGNMENT
"""Of the weights, the workspace and every tensor in them."""


@dataclass(eq=False)
class Place:
    """`offset` bytes into one of the entry point's pointers."""

    base: str
    size: int
    offset: int = 0


Places = Place | Sequence["Places"]
"""Of a tensor, or of a tuple."""


@dataclass(frozen=True)
class KernelCall:
    kernel: tvm.ir.GlobalVar
    places: list[Place]


@dataclass(frozen=True)
class Plan:
    calls: list[KernelCall]
    results: dict[str, Place]
    """Where each output ends up: not in its own pointer, if no kernel makes it for that alone."""
    workspace_bytes: int


@dataclass
class Weights:
    """The constants of all entry points, each stored once."""

    data: bytearray = field(default_factory=bytearray)
    _offsets: dict[bytes, int] = field(default_factory=dict)

    def place(self, array: np.ndarray) -> Place:
        content = array.tobytes()
        if content not in self._offsets:
            self._offsets[content] = len(self.data)
            self.data += content + bytes(-len(content) % ALIGNMENT)
        return Place("weights", len(content), self._offsets[content])


def tensor_bytes(tensor: relax.TensorType) -> int:
    return prod(map(int, tensor.shape)) * np.dtype(str(tensor.dtype)).itemsize


def plan_memory(function: relax.Function, weights: Weights) -> Plan:
    """Plan a function of one input that returns its result, or a tuple of them, and a status."""
    (source,) = function.params
    known: dict[relax.Var, Places] = {source: Place("input", tensor_bytes(source.ty))}
    calls = []

    def find(expr: relax.Expr) -> Places:
        if (constant := array_of(expr)) is not None:
            return weights.place(constant)
        if isinstance(expr, relax.Var):
            return known[expr]
        if isinstance(expr, relax.Tuple):
            return [find(item) for item in expr.fields]
        if isinstance(expr, relax.TupleGetItem):
            items = find(expr.tuple_value)
            assert not isinstance(items, Place)
            return items[expr.index]
        if operator_name(expr) == "relax.reshape":
            return find(expr.args[0])
        if operator_name(expr) != "relax.call_tir":
            raise TvmsegError(
                f"the model needs {operator_name(expr) or 'a step'} of TVM's virtual machine, "
                "which bundles do not have; export it with other operators"
            )
        is_tuple = isinstance(expr.ty, relax.TupleType)
        types = expr.ty.fields if is_tuple else [expr.ty]
        outputs = [Place("workspace", tensor_bytes(tensor)) for tensor in types]
        calls.append(KernelCall(expr.args[0], _flat(find(expr.args[1])) + outputs))
        return outputs if is_tuple else outputs[0]

    for binding in bindings(function):
        known[binding.var] = find(binding.value)
    *places, status = _flat(find(function.body.body))
    results = dict(zip(output_labels(len(places)), places, strict=True))
    for label, place in results.items():
        if place.base == "workspace":
            place.base = label
    status.base = "status"
    return Plan(calls, results, _share_workspace([call.places for call in calls]))


def _flat(places: Places) -> list[Place]:
    return [places] if isinstance(places, Place) else [p for item in places for p in _flat(item)]


def _share_workspace(uses: list[list[Place]]) -> int:
    """Give each tensor, largest first, the lowest offset that is free while it lives."""
    lives: dict[Place, range] = {}
    for time, places in enumerate(uses):
        for place in places:
            if place.base == "workspace":
                lives[place] = range(lives[place].start if place in lives else time, time + 1)
    placed: list[Place] = []
    for place in sorted(lives, key=lambda place: -place.size):
        for other in sorted(placed, key=lambda other: other.offset):
            together = lives[place].start in lives[other] or lives[other].start in lives[place]
            if together and place.offset + place.size > other.offset:
                place.offset = max(place.offset, round_up(other.offset + other.size, ALIGNMENT))
        placed.append(place)
    return round_up(max(place.offset + place.size for place in placed), ALIGNMENT)
