"""What tuning may decide, and about what. Both are plain data, so records outlive the compiler."""

from collections.abc import Callable
from math import prod
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Few = Annotated[int, Field(ge=1, le=16)]
Many = Annotated[int, Field(ge=1, le=4096)]


class Choices(BaseModel):
    """Each is left to the kernel's own rule unless it is set. A kernel takes the nearest value
    that it can, so that any choices suit any workload."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # Of the graph: these change what is computed.
    order: tuple[int, ...] | None = None
    """In which a transform's axes go from cells to frequencies."""
    levels: Annotated[int, Field(ge=0)] | None = None
    """How often the cells are folded, at most."""
    turns: bool | None = None
    skips: bool | None = None
    """The inputs that ReLU zeroed, or the columns that cannot reach the threshold."""
    panel: Many | None = None
    """How many vectors of a layer's outputs have their weights packed together."""

    # Of the loops.
    registers: Annotated[int, Field(ge=8, le=64)] | None = None
    cache_kib: Many | None = None
    """These two stand in for the target's figures, in every rule."""
    strip: Many | None = None
    block: Many | None = None
    """How many columns, and how many orbits, a transform works on at a time."""
    tile_rows: Few | None = None
    tile_vectors: Few | None = None
    holds: bool | None = None
    """Whether a short sum's operands stay in registers from tile to tile."""
    unroll: Few | None = None
    """The steps of a sum in one round of its loop."""
    abreast: Few | None = None
    mixed: Few | None = None
    """How many vectors go through the butterflies, and through the mix, side by side."""
    streams: Few | None = None
    """How many of a sparse layer's rows are read side by side."""
    prefetch: Annotated[int, Field(ge=1, le=64)] | None = None
    """How far ahead: in rows of a transform's input, or in cache lines of weights."""

    @property
    def made(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def __str__(self) -> str:
        texts = (f"{name}={value}".lower().replace(" ", "") for name, value in self.made.items())
        return " ".join(texts) or "default"


DEFAULT = Choices()


class Workload(BaseModel):
    """A kernel without its weights, on which no choice but `skips` depends."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["forward axes", "inverse axes", "forward", "inverse", "dense"]
    traits: tuple[str, ...] = ()
    sizes: tuple[Annotated[int, Field(ge=1)], ...]
    """Of axes: the cells of each, then the frequencies of each. Of one axis: the lines before it,
    its cells, its frequencies and the columns behind it. Of a layer: items, inputs and outputs."""

    @property
    def is_kernel(self) -> bool:
        return not self.kind.endswith("axes")

    def distance(self, other: "Workload") -> tuple[float, float] | None:
        """The largest factor between two of their sizes, and the product of all; or None, if
        they are of different kinds."""
        if len({(each.kind, each.traits, len(each.sizes)) for each in (self, other)}) > 1:
            return None
        factors = [max(pair) / min(pair) for pair in zip(self.sizes, other.sizes, strict=True)]
        return max(factors), prod(factors)

    def __str__(self) -> str:
        sizes, half = self.sizes, len(self.sizes) // 2
        sides: list[tuple[int, ...]]
        if self.kind == "dense":
            sides = [(sizes[0], length) for length in sizes[1:]]
        elif self.is_kernel:
            sides = [(sizes[0], length, sizes[3]) for length in sizes[1:3]]
        else:
            sides = [sizes[:half], sizes[half:]]
        shapes = ["×".join(str(n) for n in side if n > 1) or "1" for side in sides]
        name = "sparse" if "sparse" in self.traits else self.kind
        return f"{name} " + " to ".join(shapes[:: -1 if "inverse" in self.kind else 1])


class Site(BaseModel):
    """A workload in a graph, with the choices made for it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    workload: Workload
    choices: Choices = DEFAULT


Chooser = Callable[[Workload], Choices]


def by_rule(_: Workload) -> Choices:
    return DEFAULT
