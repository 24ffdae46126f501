"""Decides which stages are stored, and computes the others inside their readers' loops."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import tvm
import tvm_ffi
from tvm import tirx

from tvmseg.compiler.general.stages import (
    BINARY,
    DIVISIONS,
    Box,
    Opaque,
    Reduction,
    Stage,
    analyser,
    find,
    grid,
    shape,
    substitute,
    volume,
)
from tvmseg.compiler.statements import index

DEEPEST = 24
"""How long a chain of stages one loop computes: each may keep a vector on the stack."""
CHEAP_REPEATS = 2
"""How often one addition or the like may be repeated to save storing its result."""


@dataclass(frozen=True, eq=False)
class Access:
    tensor: tirx.Buffer
    offset: tirx.Expr


@dataclass(frozen=True, eq=False)
class Nest:
    """One loop nest that fills a box of a tensor. Its axes count from zero."""

    spatial: dict[tirx.Var, int]
    reduced: dict[tirx.Var, int]
    steps: dict[tirx.Var, Access | tirx.Expr]
    """In order: each is a read, or a formula of the axes and earlier steps."""
    value: tirx.Expr
    write: Access
    reduction: Reduction | None

    @property
    def reads(self) -> list[Access]:
        return [step for step in self.steps.values() if isinstance(step, Access)]

    @property
    def formulas(self) -> list[tirx.Expr]:
        return [self.value, *(step for step in self.steps.values() if not isinstance(step, Access))]


@dataclass(frozen=True, eq=False)
class _Use:
    """The loops of `root` need the element at `places` of some tensor, `count` times in all."""

    root: Stage
    places: Sequence[tirx.Expr]
    count: float
    depth: int

    @property
    def in_step(self) -> bool:
        """Whether that is the element in the same place as the one being stored."""
        return not self.root.reduction and _same(self.places, self.root.axes)


def offset_of(tensor: tirx.Buffer, places: Sequence[tirx.Expr]) -> tirx.Expr:
    offset = index(0)
    for place, size in zip(places, shape(tensor), strict=True):
        offset = offset * size + place.astype("int64")
    return offset


def nests(
    stages: Sequence[Stage | Opaque], outputs: Sequence[tirx.Buffer]
) -> Iterator[Nest | Opaque]:
    inlined, cuts = _choose(stages, outputs)
    for stage in stages:
        if isinstance(stage, Opaque):
            yield stage
        elif stage in cuts:
            yield from (
                _Expansion(inlined, stage, box).nest() for box in grid(stage.box, cuts[stage])
            )


def _same(left: Sequence[tirx.Expr], right: Sequence[tirx.Expr]) -> bool:
    return bool(tvm_ffi.structural_equal(list(left), list(right)))


def _choose(
    stages: Sequence[Stage | Opaque], outputs: Sequence[tirx.Buffer]
) -> tuple[dict[tirx.Buffer, Stage], dict[Stage, list[set[int]]]]:
    """The stages to inline, and for each of the others where its loops are cut. Readers first."""
    stored = set(outputs)
    uses: dict[tirx.Buffer, list[_Use]] = defaultdict(list)
    inlined: dict[tirx.Buffer, Stage] = {}
    cuts: dict[Stage, list[set[int]]] = {}
    for stage in reversed(stages):
        if isinstance(stage, Opaque):
            stored.update(find(stage.loops, tirx.Var))
            continue
        own = uses[stage.tensor]
        if stage.tensor not in stored and _worth_inlining(stage, own):
            inlined[stage.tensor] = stage
        else:
            cuts[stage] = [set() for _ in stage.axes]
            own = [_Use(stage, stage.axes, volume(stage.box), 0)]
        for use in own:
            for piece in stage.pieces:
                if len(stage.pieces) > 1:
                    for places, part in zip(cuts[use.root], piece.box, strict=True):
                        places.add(part.start)
                count = use.count * volume(piece.box) / volume(stage.box)
                value = substitute(piece.value, dict(zip(stage.axes, use.places, strict=True)))
                for load in find(value, tvm.ir.TensorLoad):
                    _note(uses[load.source], _Use(use.root, load.indices, count, use.depth + 1))
    return inlined, cuts


def _note(uses: list[_Use], new: _Use) -> None:
    """One loop computes an element once, however many of its steps read it."""
    for n, old in enumerate(uses):
        if old.root is new.root and _same(old.places, new.places):
            uses[n] = _Use(
                new.root, new.places, max(old.count, new.count), max(old.depth, new.depth)
            )
            return
    uses.append(new)


def _worth_inlining(stage: Stage, uses: list[_Use]) -> bool:
    if stage.reduction or any(use.depth > DEEPEST for use in uses):
        return False
    # The reader's loops can be cut where the pieces meet only if they run in step.
    if len(stage.pieces) > 1 and not all(u.in_step and u.root.box == stage.box for u in uses):
        return False
    repeats = sum(use.count for use in uses) / volume(stage.box)
    return repeats <= (CHEAP_REPEATS if all(_is_cheap(p.value) for p in stage.pieces) else 1)


def _is_cheap(value: tirx.Expr) -> bool:
    arithmetic = tvm_ffi.structural_map(value, (tvm.ir.TensorLoad, lambda x: tirx.Var("x", x.ty)))
    return len(find(arithmetic, *BINARY)) <= 1 and not find(arithmetic, tvm.ir.Call, *DIVISIONS)


@dataclass
class _Expansion:
    """Spells out a box of a stored stage, down to reads of stored tensors."""

    inlined: dict[tirx.Buffer, Stage]
    root: Stage
    box: Box
    steps: dict[tirx.Var, Access | tirx.Expr] = field(default_factory=dict)
    known: dict[tirx.Buffer, list[tuple[tirx.Expr, tirx.Expr]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.axes = [tirx.Var("axis", "int64") for _ in self.box]
        self.simplify = analyser(self.axes, tuple(range(len(r)) for r in self.box)).simplify

    def nest(self) -> Nest:
        tensor, rank = self.root.tensor, len(shape(self.root.tensor))
        places = [axis + part.start for axis, part in zip(self.axes, self.box, strict=True)]
        value = self._value(self.root, places)
        extents = list(zip(self.axes, map(len, self.box), strict=True))
        spatial, reduced = dict(extents[:rank]), dict(extents[rank:])
        write = Access(tensor, self.simplify(offset_of(tensor, places[:rank])))
        return Nest(spatial, reduced, self.steps, value, write, self.root.reduction)

    def _value(self, stage: Stage, places: Sequence[tirx.Expr]) -> tirx.Expr:
        piece, *others = stage.pieces
        if others:
            corner = [part.start for part in self.box]
            (piece,) = (p for p in stage.pieces if all(map(range.__contains__, p.box, corner)))
        value = substitute(piece.value, dict(zip(stage.axes, places, strict=True)))
        return tvm_ffi.structural_map(value, (tvm.ir.TensorLoad, self._element))

    def _element(self, load: tvm.ir.TensorLoad) -> tirx.Expr:
        offset = self.simplify(offset_of(load.source, load.indices))
        known = self.known.setdefault(load.source, [])
        for other, value in known:
            if _same([other], [offset]):
                return value
        value = tirx.Var("element", load.ty)
        if stage := self.inlined.get(load.source):
            self.steps[value] = self._value(stage, [self.simplify(p) for p in load.indices])
        else:
            self.steps[value] = Access(load.source, offset)
        known.append((offset, value))
        return value
