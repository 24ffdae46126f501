"""An input from 0 to 1 that leaves as many hidden units active as a short search can find.

The weights of a unit that ReLU zeroed are skipped, so this is the input to budget for.
"""

import numpy as np

from tvmseg.method import Method

STEPS = 120
FIRST_STEP, LAST_STEP = 0.1, 0.002
MOMENTUM = 0.8
FAINT = 0.24
"""A peak too low for a transform in 16 bits, which finds that out at its end and starts again."""


def active_shares(method: Method, tensor: np.ndarray) -> list[float]:
    """For each layer with a ReLU, the share of its units that are above zero."""
    sums = zip(method.layers, _sums(method, tensor), strict=True)
    return [float(np.mean(values > 0)) for layer, values in sums if layer.relu]


def busy_input(method: Method, ceiling: float = 1) -> np.ndarray:
    """Projected gradient ascent on a count of the active units, smoothed less and less."""
    tensor = np.full(method.forward.shape, ceiling / 2, np.float32)
    best, most, velocity = tensor, -1, np.zeros_like(tensor)
    # Training scales the units very differently, so each sum is measured in its own weights.
    norms = [np.linalg.norm(layer.weight, axis=0) + np.float32(1e-20) for layer in method.layers]
    for step in np.geomspace(FIRST_STEP, LAST_STEP, STEPS, dtype=np.float32):
        layers = [*zip(method.layers, _sums(method, tensor), norms, strict=True)]
        active = sum(int((sums > 0).sum()) for layer, sums, _ in layers if layer.relu)
        if active > most:
            best, most = tensor, active
        gradient = np.zeros_like(method.layers[-1].bias)
        for layer, sums, norm in reversed(layers):
            if layer.relu:
                margins = sums / norm
                width = 3 * step * np.abs(margins).mean() + 1e-20
                # Heavy tails, so that a unit far below zero still pulls.
                slopes = 1 / (1 + np.abs(margins / width)) ** np.where(margins > 0, 3, 1)
                gradient = gradient * (sums > 0) + (slopes / norm).astype(np.float32)
            gradient = layer.weight @ gradient
        ascent = method.forward.transposed(gradient)
        velocity = MOMENTUM * velocity + ascent / (np.abs(ascent).mean() + np.float32(1e-20))
        tensor = np.clip(tensor + ceiling * step * (1 - MOMENTUM) * velocity, 0, ceiling)
    return best


def _sums(method: Method, tensor: np.ndarray) -> list[np.ndarray]:
    """Each layer's values before its ReLU."""
    values, sums = method.forward.coefficients(tensor), []
    for layer in method.layers:
        sums.append(values @ layer.weight + layer.bias)
        values = np.maximum(sums[-1], 0) if layer.relu else sums[-1]
    return sums
