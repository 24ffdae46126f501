"""The preparation's code for this machine."""

import numpy as np
from numpy.typing import ArrayLike

from tvmseg.preprocessing import Preprocessing


class Preparer:
    def __init__(self, preprocessing: Preprocessing) -> None:
        self.preprocessing = preprocessing

    def grid(self, points: ArrayLike, origin: ArrayLike) -> np.ndarray:
        from tvmseg.data.occupancy import occupancy_grid

        return occupancy_grid(points, origin)

    def resize(self, tensor: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
        from scipy import ndimage

        array = np.asarray(tensor, np.float32)
        factors = np.divide(shape, array.shape)
        return ndimage.zoom(array, factors, order=1, mode="nearest", grid_mode=True)

    def prepare(self, tensor: ArrayLike) -> np.ndarray:
        array = self.resize(tensor, self.preprocessing.shape)
        return (
            (array - array.mean()) / (array.std() or 1) if self.preprocessing.normalise else array
        )


def preparer(preprocessing: Preprocessing) -> Preparer:
    return Preparer(preprocessing)
