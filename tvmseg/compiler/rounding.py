"""Round a dense layer's weights to int8 or float16, with no calibration data.

    x @ weight  ≈  ((x[rows] * input_steps) @ rounded weight) * output_steps

In int8, four things lower the error of plain rounding:

- The steps are balanced so that many weights come near the limit, not only each row's largest.
- The inputs that matter most get a second, residual row, which holds the first row's error.
- After a ReLU the inputs are correlated, so each row makes up for the errors of those before it.
- A layer also cancels as much of the earlier layers' error as its inputs predict.

The last two need the inputs' second moments. These follow from the earlier weights, by taking
what enters each ReLU to be a centred Gaussian. Nothing depends on the inputs' scale, so the bias
plays no part and stays as it is.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky

INT8_LIMIT = 127
FLOAT16_PEAK = 1024
"""Far from overflow, and only weights 2**24 times smaller are subnormal."""
SMALL_LAYER = 128 * 256
"""A layer of at most this many weights doubles every row. It is not bound by memory, and its
short sums average away too little of the rounding."""
SPARE_SHARE = 1 / 32
MAX_MODELLED = 3072
"""Moments take cubic time, so wider layers do without."""
DAMPING = 0.02
"""The share of each input taken to be unpredictable, since the moments are only a guess."""
RESTRAINT = 0.05
"""Keeps a small input from making up for a large one, which would take its weights out of range."""
MAX_MOVE = 0.2
"""In steps, for a row that cancels earlier error: it bounds the harm of a wrong guess."""
SOFT_MAX_POWER, BALANCING_ROUNDS = 48, 60
BLOCK = 64


@dataclass(frozen=True)
class Rounded:
    rows: np.ndarray
    """int32: the input that each row reads. Every input in order, then the residual rows'."""
    weight: np.ndarray
    """int8 in -127..127, or float16: [rows, outputs]."""
    input_steps: np.ndarray
    """float32 [rows]."""
    output_steps: np.ndarray
    """float32 [outputs]."""

    def restored(self) -> np.ndarray:
        """The float64 [inputs, outputs] matrix that this stands for."""
        terms = self.weight * self.input_steps.astype(np.float64)[:, None] * self.output_steps
        inputs = self.rows.max() + 1
        terms[self.rows[inputs:]] += terms[inputs:]
        return terms[:inputs]


@dataclass(frozen=True)
class Moments:
    """What is expected of a layer's input x, whose error from earlier rounding is e."""

    sizes: np.ndarray
    """The root mean square of each input, up to a common factor. The matrices are in its units."""
    products: np.ndarray
    """float32 E[x[i] * x[j]]."""
    errors: np.ndarray
    """float32 E[x[i] * e[j]]."""


def round_to_float16(weight: np.ndarray) -> Rounded:
    """`weight` is finite, [inputs, outputs]."""
    weight = weight.astype(np.float64)
    # Powers of two leave exact what float16 can hold.
    input_steps = _power_of_two(_as_steps(_row_peaks(weight)))
    weight = _divide(weight, input_steps[:, None])
    output_steps = _power_of_two(_as_steps(np.abs(weight).max(axis=0) / FLOAT16_PEAK))
    halves = _divide(weight, output_steps).astype(np.float16)
    return Rounded(np.arange(len(weight), dtype=np.int32), halves, input_steps, output_steps)


def round_to_int8(
    weight: np.ndarray, moments: Moments | None = None, spare_weights: int = 0
) -> Rounded:
    """`weight` is finite, [inputs, outputs]; `moments` are from `moments_after_relu`.

    Residual rows add `spare_weights` weights or SPARE_SHARE of the rows, whichever is more.
    """
    weight = weight.astype(np.float64)
    inputs, outputs = weight.shape
    peaks = _row_peaks(weight)
    sizes = _guess_sizes(weight) if moments is None else moments.sizes
    ranked = np.argsort(-sizes * peaks, kind="stable")
    spare = max(spare_weights // outputs, int(inputs * SPARE_SHARE))
    if weight.size <= SMALL_LAYER:
        spare = inputs
    doubled = np.sort(ranked[: min(spare, np.count_nonzero(peaks))])
    input_steps, output_steps = _choose_steps(weight, peaks, doubled)

    wanted = _divide(_divide(weight, input_steps[:, None]), output_steps)
    if moments is not None:
        # The doubled rows go last, where they take up the others' errors and leave none.
        single = ranked[len(doubled) :]
        wanted = _feed_back(wanted, moments, sizes * input_steps, single, doubled)
    first = _nearest(wanted)

    rest = (wanted - first)[doubled] * input_steps[doubled, None]
    rest_steps = _as_steps(np.abs(rest).max(axis=1) / INT8_LIMIT)
    second = _nearest(_divide(rest, rest_steps[:, None]))
    return Rounded(
        rows=np.concatenate([np.arange(inputs), doubled]).astype(np.int32),
        weight=np.concatenate([first, second]).astype(np.int8),
        input_steps=np.concatenate([input_steps, rest_steps]),
        output_steps=output_steps,
    )


def moments_after_relu(
    weight: np.ndarray, rounded: Rounded, moments: Moments | None = None
) -> Moments | None:
    """The moments for the layer that reads this one's ReLU; None if this one is too wide.

    `rounded` is what `round_to_int8(weight, moments)` gave, and must be what runs.
    """
    if weight.shape[1] > MAX_MODELLED or weight.size > MAX_MODELLED**2:
        return None
    weight = weight.astype(np.float64)
    sizes = (_guess_sizes(weight) if moments is None else moments.sizes)[:, None]
    # With columns of unit length, float32 holds weights of any size.
    lengths = np.linalg.norm(weight * sizes, axis=0)
    exact, error = (
        _divide(each * sizes, lengths).astype(np.float32)
        for each in (weight, rounded.restored() - weight)
    )
    weighted = exact if moments is None else moments.products @ exact
    products, errors = weighted.T @ exact, weighted.T @ error
    if moments is not None:
        errors += exact.T @ (moments.errors @ exact)
    spreads = np.sqrt(np.maximum(np.diag(products), 0))
    cosines, errors = (_divide(each, np.outer(spreads, spreads)) for each in (products, errors))

    # The arc-cosine kernel, and its derivative for a small error.
    cosines = np.clip(cosines, -1, 1)
    both_active, sines = 1 - np.arccos(cosines) / np.pi, np.sqrt(1 - cosines**2) / np.pi
    return Moments(
        sizes=_divide(lengths * spreads, (lengths * spreads).max()),
        products=both_active * cosines + sines,
        errors=both_active * errors + sines * np.diag(errors),
    )


def _guess_sizes(weight: np.ndarray) -> np.ndarray:
    """Training gives large inputs small weights, though not so small that all count the same."""
    norms = np.linalg.norm(weight, axis=1)
    inverses = _divide(np.ones_like(norms), norms)
    if not norms.any():
        return inverses
    return inverses * np.clip(inverses * np.median(norms[norms > 0]), 1 / 2, 3)


def _row_peaks(weight: np.ndarray) -> np.ndarray:
    """Measured against each output's own size, or the few large outputs would set every step."""
    lengths = np.linalg.norm(weight, axis=0)
    return np.abs(_divide(weight, _divide(lengths, lengths.max()))).max(axis=1)


def _choose_steps(
    weight: np.ndarray, peaks: np.ndarray, doubled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Float32 steps for the inputs and the outputs, which bring every weight within the limit."""
    # A doubled row can afford a coarse step, so it should not hold the columns back.
    importance = np.ones(len(weight))
    importance[doubled] = 1e-3
    magnitudes = np.abs(_divide(weight, peaks[:, None]))
    magnitudes = _divide(magnitudes, magnitudes.max(axis=0))
    input_steps = _as_steps(peaks * _balance(magnitudes, importance))
    column_peaks = np.abs(_divide(weight, input_steps[:, None])).max(axis=0)
    return input_steps, _as_steps(column_peaks / INT8_LIMIT)


def _balance(magnitudes: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Row factors r, for the least sum(importance * r**2) * sum(c**2) with magnitudes <= r ⊗ c.

    With a high power for the maximum, this is Sinkhorn's iteration.
    """
    power = SOFT_MAX_POWER
    # The floor keeps empty rows and columns from dividing by zero.
    powers = np.maximum(magnitudes, 0.1) ** power
    columns = np.ones(magnitudes.shape[1])
    for _ in range(BALANCING_ROUNDS):
        rows = (powers @ columns**-power / importance) ** (1 / (power + 2))
        columns = (rows**-power @ powers) ** (1 / (power + 2))
        columns /= columns.max()
    return (magnitudes / columns).max(axis=1)


def _feed_back(
    wanted: np.ndarray, moments: Moments, sizes: np.ndarray, single: np.ndarray, doubled: np.ndarray
) -> np.ndarray:
    """Move each row of `wanted` to make up for the errors before it (as in GPTQ).

    `sizes` are the inputs' after their steps. Rows of size zero stay as they are.
    """
    sizes = _divide(sizes, sizes.max())
    single, doubled = (each[sizes[each] > 1e-6] for each in (single, doubled))
    order = np.concatenate([single, doubled])
    if not len(order):
        return wanted
    units = sizes[order, None].astype(np.float32)
    # Factored from the last row up, so that each row depends only on those before it.
    backwards = np.ix_(order[::-1], order[::-1])
    damping = DAMPING + RESTRAINT * np.mean(units**2) / units[::-1, 0] ** 2
    factor = cholesky(moments.products[backwards] + np.diag(damping), lower=True)

    target = wanted[order].astype(np.float32)
    inherited = moments.errors[backwards] @ (target * units)[::-1]
    moves = cho_solve((factor, True), inherited)[::-1] / units
    lengths = np.sqrt(np.mean(moves**2, axis=1, keepdims=True))
    target -= moves / np.maximum(lengths / MAX_MOVE, 1)

    shares = factor[::-1, ::-1].T * units.T
    shares = np.ascontiguousarray(shares / np.diag(shares)[:, None])
    errors, moved = np.zeros_like(target), wanted.copy()
    for start in range(0, len(order), BLOCK):
        block = target[start : start + BLOCK]
        block = block + shares[start : start + BLOCK, :start] @ errors[:start]
        for row, values in enumerate(block, start):
            values += shares[row, start:row] @ errors[start:row]
            moved[order[row]] = values
            errors[row] = target[row] - (_nearest(values) if row < len(single) else values)
    return moved


def _nearest(values: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(values), -INT8_LIMIT, INT8_LIMIT)


def _as_steps(values: np.ndarray) -> np.ndarray:
    return np.minimum(values, np.finfo(np.float32).max).astype(np.float32)


def _power_of_two(steps: np.ndarray) -> np.ndarray:
    """Rounded down; zero stays zero."""
    return np.ldexp(np.sign(steps), np.frexp(steps)[1] - 1)


def _divide(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    return np.divide(values, divisors, out=np.zeros_like(values), where=divisors > 0)
