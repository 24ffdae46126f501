"""The sizes of model that can be trained, checked without PyTorch."""

import math
from collections.abc import Sequence
from itertools import product
from numbers import Integral

from tvmseg.errors import TvmsegError

DEFAULT_C, DEFAULT_LAYERS = 512, 2
PAPERS_C, PAPERS_LAYERS = (64, 128, 256, 512, 1024, 2048), (2, 3)
MAX_C = 4096
"""Three layers then hold 50 million weights, and training needs five copies of them."""
MAX_AXIS = 4096
"""The graph holds an n×n matrix for an axis of n cells."""
MAX_RANK = 8
MAX_EPOCHS = 100_000
MAX_SEED = 2**63 - 1


def check_network(c: int, layers: int) -> None:
    if not _whole(c) or not 1 <= c <= MAX_C:
        raise TvmsegError(f"c is {c!r}; choose a whole number from 1 to {MAX_C}")
    if not _whole(layers) or layers not in (2, 3):
        raise TvmsegError(f"layers is {layers!r}; choose 2 or 3")


def check_seed(seed: int) -> None:
    if not _whole(seed) or not 0 <= seed <= MAX_SEED:
        raise TvmsegError(f"the seed is {seed!r}; choose a whole number from 0 to {MAX_SEED}")


def check_epochs(epochs: int) -> None:
    if not _whole(epochs) or not 1 <= epochs <= MAX_EPOCHS:
        raise TvmsegError(f"epochs is {epochs!r}; choose a whole number from 1 to {MAX_EPOCHS:,}")


def check_spectrum(shape: tuple[int, ...], c: int) -> None:
    if not 1 <= len(shape) <= MAX_RANK or max(shape) > MAX_AXIS:
        raise TvmsegError(
            f"tensors of shape {shape} are beyond the limits; "
            f"give 1 to {MAX_RANK} axes of at most {MAX_AXIS} cells each"
        )
    if c > (size := math.prod(shape)):
        raise TvmsegError(
            f"c is {c}, but tensors of shape {shape} have {size} frequencies; "
            f"choose c from 1 to {size}"
        )


def sizes_for(
    c: Sequence[int], layers: Sequence[int], shape: tuple[int, ...]
) -> list[tuple[int, int]]:
    """Each c and depth, smallest first. By default they are the paper's, as far as they fit."""
    c = c or [min(each, math.prod(shape)) for each in PAPERS_C]
    check_spectrum(shape, max(c))
    return list(product(sorted(set(map(int, c))), sorted(set(map(int, layers or PAPERS_LAYERS)))))


def _whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
