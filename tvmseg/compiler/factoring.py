"""A basis as butterflies, one small matrix for each band, and a last mix of at most a few terms.

    spectrum[k] = Σ weights[k, p] × (part p of its band · that band's values)

The butterflies are only a guess. The matrices are solved for from the constant itself, so a basis
that the guess does not suit just gets more parts, and a simpler network wins.
"""

from dataclasses import dataclass, replace

import numpy as np

from tvmseg.compiler.butterflies import Arrays, Network, network
from tvmseg.compiler.folding import rounding_of


@dataclass(frozen=True, eq=False)
class Factors:
    network: Network
    parts: list[np.ndarray]
    """For each band, [parts, steps, the band's slots], with a peak of 1 in each part."""
    weights: np.ndarray
    """[frequencies, parts of all bands], mostly zeros."""

    @property
    def multiplies(self) -> int:
        parts = sum(part.size for part in self.parts)
        return self.network.multiplies + parts + int(np.count_nonzero(self.weights))

    def gain(self) -> float:
        """The largest factor of any one input, in any value that the weights have entered."""
        slots = [np.zeros(1)] * len(self.network.cells)
        ends = np.cumsum([len(part) for part in self.parts])
        weights = np.split(self.weights, ends[:-1], axis=1)
        for band, weight, part in zip(self.network.bands, weights, self.parts, strict=True):
            for number, slot in enumerate(band):
                slots[slot] = weight @ part[:, :, number]
        arrays = Arrays()
        self.network.run(slots, lambda n: self.network.twiddles[:, n], arrays, True)
        return max(arrays.largest, float(np.abs(self.weights).max(initial=0)))

    def times(self, factor: float) -> "Factors":
        return replace(self, weights=self.weights * factor)

    def within(self, capacity: float, grain: float) -> "Factors":
        """The same, with parts so small that on inputs from 0 to 1 no partial sum exceeds
        `capacity`. Their peaks are multiples of `grain`, so that a constant part stays exact."""
        matrices = self.network.matrices
        reaches = np.maximum(matrices.clip(min=0).sum(axis=2), -matrices.clip(max=0).sum(axis=2))
        scales = []
        for band, part in zip(self.network.bands, self.parts, strict=True):
            sums = np.tensordot(np.abs(part), reaches[:, band])
            scales.append(np.minimum(capacity / sums // grain * grain, 1 - grain))
        parts = [
            part * scale[:, None, None] for part, scale in zip(self.parts, scales, strict=True)
        ]
        return Factors(self.network, parts, self.weights / np.concatenate(scales))


def factorise(basis: np.ndarray, levels: int, turns: bool, inverse: bool) -> Factors:
    """`basis` is [frequencies, cells]."""
    length, basis = basis.shape[1], basis.astype(np.float64)
    net, tolerances = network(length, levels, turns), rounding_of(basis).ravel()
    columns = basis[:, net.cells]
    if not inverse:
        columns /= np.bincount(net.cells.ravel())[net.cells]  # An odd line's middle is read twice.
    solved = np.einsum("kcm,mcs->kms", columns, np.linalg.inv(net.matrices))
    shared = [_shared(solved[:, :, band], tolerances, turns) for band in net.bands]
    if not basis.any():  # One part remains, to carry NaN from the input to the check behind it.
        shared[0] = np.ones((1, net.steps, 1)), np.zeros((len(basis), 1))
    return Factors(net, [part for part, _ in shared], np.hstack([weight for _, weight in shared]))


def _shared(rows: np.ndarray, tolerances: np.ndarray, turns: bool) -> tuple[np.ndarray, np.ndarray]:
    """The distinct parts of a band, and each row's weights. Turned neighbours may share one."""
    parts: list[np.ndarray] = []
    weights = np.zeros((len(rows), len(rows)))
    flat = rows.reshape(len(rows), -1)
    peaks = np.abs(flat).max(axis=1)
    for k in np.flatnonzero(peaks > tolerances):
        fit = parts[-1] @ flat[k] / (parts[-1] @ parts[-1]) if parts else 0
        if not (turns and parts) or np.abs(flat[k] - fit * parts[-1]).max() > 2 * tolerances[k]:
            fit = peaks[k]
            parts.append(flat[k] / fit)
        weights[k, len(parts) - 1] = fit
    return np.reshape(parts, (len(parts), *rows.shape[1:])), weights[:, : len(parts)]
