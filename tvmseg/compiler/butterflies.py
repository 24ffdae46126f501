"""The butterflies that a fast transform does on each orbit: a cell and its mirror images.

Folding (see `folding.py`) leaves the odd rows of a DCT half of the line, and most of the
multiplies. But cos((4j ± 1)θ) = cos(4jθ) cos θ ∓ sin(4jθ) sin θ. So once mirrored differences are
turned by θ, two neighbouring rows share two sums over a quarter of the line, and those fold again.
Each butterfly keeps one factor of 1; the scale that this leaves out goes into the matrices.
"""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from tvmseg.compiler.machine import pieces

Kind = Literal["fold", "weigh", "turn"]


class Operations(Protocol):
    """On NumPy's arrays for analysis, and on TIR's vectors in a kernel."""

    def add(self, total: Any, value: Any, factor: Any = None) -> Any: ...
    def subtract(self, total: Any, value: Any, factor: Any = None) -> Any: ...
    def multiply(self, value: Any, factor: Any) -> Any: ...


@dataclass(frozen=True)
class Butterfly:
    """Replaces the values a and b of two slots; t is its twiddle, between 0 and 1.

    fold: a + b, a - b        weigh: a + tb, a - tb        turn: a + tb, b - ta
    """

    kind: Kind
    first: int
    second: int
    twiddle: int | None = None
    """Its column in `Network.twiddles`."""

    def apply(self, a: Any, b: Any, t: Any, do: Operations, transposed: bool) -> tuple[Any, Any]:
        if self.kind == "turn":
            one, other = (do.add, do.subtract)[:: -1 if transposed else 1]
            return one(a, b, t), other(b, a, t)
        if self.kind == "weigh" and transposed:
            return do.add(a, b), do.multiply(do.subtract(a, b), t)
        return do.add(a, b, t), do.subtract(a, b, t)


@dataclass(frozen=True, eq=False)
class Network:
    cells: np.ndarray
    """[slots, steps]: the orbit of each step."""
    butterflies: list[Butterfly]
    twiddles: np.ndarray
    """[steps, twiddles]."""
    bands: list[list[int]]
    """The slots that end up in each band, whose rows of the basis need no others."""

    @property
    def steps(self) -> int:
        return self.cells.shape[1]

    @property
    def multiplies(self) -> int:
        return 2 * self.steps * sum(each.kind != "fold" for each in self.butterflies)

    @property
    def matrices(self) -> np.ndarray:
        """[steps, slots, the orbit's cells]: what the butterflies come to."""
        slots = len(self.cells)
        units = np.broadcast_to(np.eye(slots)[:, :, None], (slots, slots, self.steps))
        results = self.run(list(units), lambda n: self.twiddles[:, n], Arrays(), transposed=False)
        return np.transpose(results, (2, 0, 1))

    def run(self, values: list[Any], twiddles: Any, do: Operations, transposed: bool) -> list[Any]:
        """From cells to bands or, transposed, back. `twiddles(column)` gives one."""
        values = list(values)
        for each in self.butterflies[:: -1 if transposed else 1]:
            t = None if each.twiddle is None else twiddles(each.twiddle)
            pair = each.apply(values[each.first], values[each.second], t, do, transposed)
            values[each.first], values[each.second] = pair
        return values


def network(length: int, levels: int, turns: bool) -> Network:
    """Bit l of a slot says whether its cell is a mirror image at level l of the folding."""
    slots, steps = 1 << levels, pieces(length, 1 << levels)

    def position(slot: int, level: int) -> np.ndarray:
        """In the line that `level` folds."""
        if level == levels:
            return np.arange(steps)
        inner = position(slot, level + 1)
        return (length >> level) - 1 - inner if slot >> level & 1 else inner

    butterflies, twiddles, bands = list[Butterfly](), list[np.ndarray](), [[0]]

    def twiddled(kind: Kind, firsts: list[int], apart: int, t: np.ndarray) -> None:
        butterflies.extend(Butterfly(kind, slot, slot + apart, len(twiddles)) for slot in firsts)
        twiddles.append(t)

    for level in range(levels):
        bit = 1 << level
        butterflies += [Butterfly("fold", slot, slot + bit) for slot in range(0, slots, 2 * bit)]
        odd = list(range(bit, slots, 2 * bit))
        if not turns or len(odd) == 1:
            bands.append(odd)
            continue
        angles = {s: (position(s, level + 1) + 0.5) * np.pi / (length >> level) for s in odd[::2]}
        for slot, angle in angles.items():
            twiddled("turn", [slot], 2 * bit, np.tan(angle))
        if len(odd) == 4:
            near, far = map(np.cos, angles.values())
            twiddled("weigh", odd[:2], 4 * bit, far / near)
        bands += [[slot] for slot in odd]
    cells = np.stack([position(slot, 0) for slot in range(slots)])
    return Network(cells, butterflies, np.reshape(twiddles, (-1, steps)).T, bands)


class Arrays:
    """The operations on NumPy's arrays. It remembers the largest magnitude that it has made."""

    largest = 0.0

    def add(self, total: np.ndarray, value: np.ndarray, factor: Any = None) -> np.ndarray:
        return self._seen(total + (value if factor is None else value * factor))

    def subtract(self, total: np.ndarray, value: np.ndarray, factor: Any = None) -> np.ndarray:
        return self.add(total, -value, factor)

    def multiply(self, value: np.ndarray, factor: np.ndarray) -> np.ndarray:
        return self._seen(value * factor)

    def _seen(self, value: np.ndarray) -> np.ndarray:
        self.largest = max(self.largest, float(np.abs(value).max()))
        return value
