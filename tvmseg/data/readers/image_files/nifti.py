"""NIfTI-1 and NIfTI-2 volumes."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np

from tvmseg.data.checks import REAL_KINDS
from tvmseg.data.readers.image_files.image_file import ImageFile, PathFor, decoding
from tvmseg.data.readers.image_files.placement import Placement, Turn
from tvmseg.data.readers.reader import extra
from tvmseg.errors import TvmsegError

SCALING_ERROR = 0.01
"""A writer that scales class numbers to fill an integer type leaves them this near to whole."""


class NiftiFile(ImageFile):
    SUFFIXES = ".nii", ".nii.gz"

    @classmethod
    def open(cls, path: Path) -> Self:
        with _opened(path) as (header, _):
            shape, dtype = header.get_data_shape(), header.get_data_dtype()
            affine = header.get_best_affine()
        if dtype.kind not in REAL_KINDS:
            raise TvmsegError(f"{path} holds colours or complex numbers; save one real a voxel")
        while len(shape) > 1 and shape[-1] == 1:
            shape = shape[:-1]
        sides = shape[:3]
        if (turn := _turn(affine[:3, :3].tobytes(), len(sides))) is None:
            raise TvmsegError(f"{path} has an affine that gives an axis no direction; correct it")
        return cls(path, shape, placement=Placement(affine, sides, turn))

    def intensities(self) -> np.ndarray:
        with _opened(self.path) as (header, stream):
            values = _nibabel(self.path).arrayproxy.ArrayProxy(stream, header, mmap=False)[...]
            stream.read(1)  # gzip compares its checksum only at the end.
        return values.reshape(self.shape)

    def classes(self) -> np.ndarray:
        values = self.intensities()
        if values.dtype.kind != "f":
            return values
        whole = values.round()
        with np.errstate(invalid="ignore"):
            return whole if (np.abs(values - whole) < SCALING_ERROR).all() else values

    def write_mask(self, mask: np.ndarray, path_for: PathFor) -> Path:
        nibabel = _nibabel(self.path)
        with _opened(self.path) as (header, _):
            header.set_data_dtype(np.uint8)
            header.set_slope_inter(1, 0)
            header.set_intent("none")
            header["cal_min"], header["cal_max"], header["vox_offset"] = 0, 1, 0
            header.extensions.clear()
            is_second = isinstance(header, nibabel.Nifti2Header)
            kind = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
            # With no affine given, the header's qform and sform stay as they are.
            volume = kind(mask.astype(np.uint8).reshape(header.get_data_shape()), None, header)
        volume.to_filename(path := path_for(".nii.gz" if _is_zipped(self.path) else ".nii"))
        return path


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The header and the stream. `nibabel.load` opens a file three times to guess its format."""
    nibabel = _nibabel(path)
    with (
        decoding(path, "a NIfTI file", "nibabel.global"),
        gzip.open(path) if _is_zipped(path) else path.open("rb") as stream,
    ):
        is_second = nibabel.Nifti2Header.may_contain_header(stream.read(540))
        stream.seek(0)
        kind = nibabel.Nifti2Header if is_second else nibabel.Nifti1Header
        yield kind.from_fileobj(stream), stream


@lru_cache
def _turn(directions: bytes, rank: int) -> Turn | None:
    """To the closest of right, anterior, superior. `directions` is a 3×3 matrix of float64."""
    from nibabel import affines, io_orientation

    matrix = np.frombuffer(directions).reshape(3, 3)
    if not np.isfinite(matrix).all():
        return None
    targets, signs = io_orientation(affines.from_matvec(matrix))[:rank].T
    if np.isnan(targets).any():
        return None
    return Turn(tuple(np.flatnonzero(signs < 0).tolist()), tuple(np.argsort(targets).tolist()))


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _nibabel(path: Path) -> ModuleType:
    return extra("nibabel", "formats", path)
