"""Places every tensor of a lowered function: in the caller's memory, weights or workspace."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np
import tvm
from tvm import relax

from tvmseg.compiler.functions import bindings
from tvmseg.compiler.machine import round_up
from tvmseg.compiler.ops import array_of, operator_name
from tvmseg.compiler.stacking import STACK, UNSTACK, chunk_items, is_stacked, stage_numbers
from tvmseg.errors import TvmsegError
from tvmseg.runtime.interface import WORKSPACE_ALIGNMENT, output_labels

ALIGNMENT = WORKSPACE_ALIGNMENT
"""Of the weights, the workspace and the start of every place in them."""


@dataclass(eq=False)
class Place:
    """`offset` bytes into one of the entry point's pointers."""

    base: str
    size: int
    """For one item, if there is a stride."""
    offset: int = 0
    stride: int = 0
    """From one item's tensor to the next one's. Zero if they all use the same memory."""


Places = Place | Sequence["Places"]
"""Of a tensor, or of a tuple."""


@dataclass(frozen=True)
class KernelCall:
    kernel: tvm.ir.GlobalVar
    places: list[Place]


@dataclass(frozen=True)
class Copy:
    places: list[Place]
    """The source and the destination."""


Step = KernelCall | Copy


@dataclass
class Stage:
    is_stacked: bool
    """Whether the steps run once for a chunk, and not once for each of its items."""
    steps: list[Step] = field(default_factory=list)
    stacks: list[Place] = field(default_factory=list)
    """What a stacked stage reads from the stage before."""

    def is_aligned(self, place: Place) -> bool:
        is_ours = place.base in ("workspace", "weights")
        return is_ours and (self.is_stacked or place.stride % ALIGNMENT == 0)


@dataclass(frozen=True)
class Plan:
    stages: list[Stage]
    items: int
    """Of a chunk."""
    outputs: list[str]
    workspace_bytes: int

    @property
    def calls(self) -> list[KernelCall]:
        return [s for stage in self.stages for s in stage.steps if isinstance(s, KernelCall)]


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
    size, numbers = tensor_bytes(source.ty), stage_numbers(function)
    known: dict[relax.Var, Places] = {source: Place("input", size, stride=size)}
    stages = [Stage(is_stacked(number)) for number in range(max(numbers.values()) + 1)]

    def find(expr: relax.Expr, stage: int) -> Places:
        if (constant := array_of(expr)) is not None:
            return weights.place(constant)
        if isinstance(expr, relax.Var):
            return known[expr]
        if isinstance(expr, relax.Tuple):
            return [find(item, stage) for item in expr.fields]
        if isinstance(expr, relax.TupleGetItem):
            items = find(expr.tuple_value, stage)
            assert not isinstance(items, Place)
            return items[expr.index]
        if operator_name(expr) == "relax.reshape":
            return find(expr.args[0], stage)
        if operator_name(expr) == STACK:
            (place,) = _flat(find(expr.args[0], stage))
            return _stacked(place, stages[stage - 1], stages[stage])
        if operator_name(expr) == UNSTACK:
            (place,) = _flat(find(expr.args[0], stage))
            place.size = place.stride = tensor_bytes(expr.ty)
            return place
        if operator_name(expr) != "relax.call_tir":
            raise TvmsegError(
                f"the model needs {operator_name(expr) or 'a step'} of TVM's virtual machine, "
                "which bundles do not have; export it with other operators"
            )
        is_tuple = isinstance(expr.ty, relax.TupleType)
        types = expr.ty.fields if is_tuple else [expr.ty]
        outputs = [Place("workspace", tensor_bytes(tensor)) for tensor in types]
        inputs = _flat(find(expr.args[1], stage))
        stages[stage].steps.append(KernelCall(expr.args[0], inputs + outputs))
        return outputs if is_tuple else outputs[0]

    for binding in bindings(function):
        known[binding.var] = find(binding.value, numbers[binding.var])
    *results, status = _flat(find(function.body.body, len(stages) - 1))
    labels, items = output_labels(len(results)), chunk_items(function)
    for label, place in zip(labels, results, strict=True):
        if place.base == "workspace" and not place.stride:
            place.base, place.stride = label, place.size
        else:  # No kernel makes it for this output alone.
            stages[-1].steps.append(Copy([place, Place(label, place.size, stride=place.size)]))
    status.base = "status"
    return Plan(stages, items, labels, _share_workspace(_lives(stages), items))


def _flat(places: Places) -> list[Place]:
    return [places] if isinstance(places, Place) else [p for item in places for p in _flat(item)]


def _stacked(place: Place, before: Stage, stage: Stage) -> Place:
    """A stack is always in the workspace: the last chunk may reach past the caller's tensors."""
    if place.base != "workspace":
        original, place = place, Place("workspace", place.size)
        before.steps.append(Copy([original, place]))
    place.stride = place.size
    stage.stacks.append(place)
    return place


def _lives(stages: list[Stage]) -> dict[Place, range]:
    """The steps for which each tensor needs the workspace. One that outlives a stage gets a
    stride, and lives through whole stages, since their steps repeat for each item."""
    uses: dict[Place, list[tuple[int, range]]] = defaultdict(list)
    start = 0
    for stage in stages:
        span = range(start, start := start + len(stage.steps))
        for time, step in zip(span, stage.steps, strict=True):
            for place in step.places:
                if place.base == "workspace":
                    uses[place].append((time, span))
    lives = {}
    for place, times in uses.items():
        (first, first_stage), (last, last_stage) = times[0], times[-1]
        if first_stage == last_stage:
            lives[place] = range(first, last + 1)
        else:
            place.stride = place.stride or round_up(place.size, ALIGNMENT)
            lives[place] = range(first_stage.start, last_stage.stop)
    return lives


def _share_workspace(lives: dict[Place, range], items: int) -> int:
    """Give each tensor, largest first, the lowest offset that is free while it lives."""
    sizes = {place: place.stride * items or place.size for place in lives}
    placed: list[Place] = []
    for place in sorted(lives, key=lambda place: -sizes[place]):
        for other in sorted(placed, key=lambda other: other.offset):
            together = lives[place].start in lives[other] or lives[other].start in lives[place]
            if together and place.offset + sizes[place] > other.offset:
                place.offset = max(place.offset, round_up(other.offset + sizes[other], ALIGNMENT))
        placed.append(place)
    return round_up(max((place.offset + sizes[place] for place in placed), default=1), ALIGNMENT)
