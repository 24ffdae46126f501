"""A separable transform as plain matrix products, in the cheapest order and with no transposes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

T = TypeVar("T")


@dataclass(frozen=True)
class Product:
    """One axis of a transform. Its result is row-major, so the next product only reshapes it."""

    matrix: np.ndarray
    on_left: bool
    operand_shape: tuple[int, ...]
    result_shape: tuple[int, ...]

    def operands(self, operand: T) -> tuple[np.ndarray | T, np.ndarray | T]:
        """The left and right sides of the product."""
        return (self.matrix, operand) if self.on_left else (operand, self.matrix)


def plan_products(matrices: Sequence[np.ndarray], samples: int = 1) -> list[Product]:
    """Plan to multiply each axis of each sample by its matrix, [new length, old length]."""
    shape = [matrix.shape[1] for matrix in matrices]
    products = []
    for axis in sorted(range(len(shape)), key=lambda axis: _priority(matrices[axis])):
        matrix = matrices[axis]
        new, old = matrix.shape
        before, after = samples * math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        if after == 1:
            product = Product(matrix.T.copy(), False, (before, old), (before, new))
        else:
            batch = (before,) if before > 1 else ()
            product = Product(matrix.copy(), True, (*batch, old, after), (*batch, new, after))
        products.append(product)
        shape[axis] = new
    return products


def _priority(matrix: np.ndarray) -> float:
    """Sorting by this minimises the multiplies.

    An axis costs `size * new` and scales the size by `new / old`. Comparing both orders of two
    neighbours, and dividing by `size` and both `new`s, leaves this term for each.
    """
    new, old = matrix.shape
    return 1 / old - 1 / new
