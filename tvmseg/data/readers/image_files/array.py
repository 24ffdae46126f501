"""An .npy file as an image or a label."""

from pathlib import Path
from typing import Self

import numpy as np

from tvmseg.data.readers.image_files.image_file import ImageFile, PathFor
from tvmseg.data.readers.stored_array import stored_array


class ArrayFile(ImageFile):
    SUFFIXES = (".npy",)

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls(path, stored_array(path).shape)

    def intensities(self) -> np.ndarray:
        return stored_array(self.path).read()

    def write_mask(self, mask: np.ndarray, path_for: PathFor) -> Path:
        np.save(path := path_for(".npy"), mask)
        return path
