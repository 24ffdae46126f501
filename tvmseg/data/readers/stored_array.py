"""Arrays in .npy and .npz files: the header first, the values on request.

`numpy.load` allocates whatever size a header declares, and reads a stack in an .npz whole.
"""

import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from tvmseg.data.checks import REAL_KINDS, check_shape
from tvmseg.data.readers.reader import reading
from tvmseg.errors import TvmsegError

MAX_BYTES_AT_ONCE = 2**31
MAX_ROWS = 2_000_000

# What zipfile and NumPy's header parser raise on a damaged file.
_DAMAGE = (
    ValueError,
    EOFError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class StoredArray:
    path: Path
    key: str | None
    """The array's name in an .npz; None for an .npy."""
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran_order: bool
    offset: int

    def __str__(self) -> str:
        return _describe(self.path, self.key)

    def read(self) -> np.ndarray:
        with _opened(self.path, self.key) as (stream, _):
            stream.seek(self.offset)
            return self._take(stream, self.shape)

    def checked_rows(self) -> int:
        """How many tensors it holds as a stack."""
        check_shape(self.shape[1:], None, f"each row of {self}")
        if not 1 <= (count := self.shape[0]) <= MAX_ROWS:
            raise TvmsegError(f"{self} has {count:,} rows; give 1 to {MAX_ROWS:,} in one file")
        return count

    def rows(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """These tensors along the first axis."""
        if self.fortran_order:  # Each row is spread over the whole file.
            yield from map(self.read().__getitem__, numbers)
            return
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        with _opened(self.path, self.key) as (stream, _):
            for number in numbers:
                stream.seek(self.offset + number * row_bytes)
                yield self._take(stream, self.shape[1:])

    def _take(self, stream: IO[bytes], shape: tuple[int, ...]) -> np.ndarray:
        size = math.prod(shape) * self.dtype.itemsize
        if size > MAX_BYTES_AT_ONCE:
            raise TvmsegError(f"{self} needs {size:,} bytes at once; split it, or save in C order")
        values = np.frombuffer(bytearray(stream.read(size)), self.dtype)
        return values.reshape(shape, order="F" if self.fortran_order else "C")


def array_names(path: Path) -> set[str]:
    """The names of the arrays in an .npz."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")}


def stored_array(path: Path, key: str | None = None, *, allow_text: bool = False) -> StoredArray:
    """Read an array's header, and check it against the file's size."""
    with _opened(path, key) as (stream, size), warnings.catch_warnings(action="ignore"):
        if npy_format.read_magic(stream) == (1, 0):
            shape, fortran_order, dtype = npy_format.read_array_header_1_0(stream)
        else:
            shape, fortran_order, dtype = npy_format.read_array_header_2_0(stream)
        array = StoredArray(path, key, shape, dtype, fortran_order, stream.tell())
    if dtype.kind not in REAL_KINDS + ("SU" if allow_text else ""):
        raise TvmsegError(f"{array} has type {dtype}; save it as an array of real numbers")
    if min(shape, default=0) < 0 or array.offset + math.prod(shape) * dtype.itemsize > size:
        raise TvmsegError(f"{array} is cut short of its declared shape {shape}; save it again")
    return array


def _describe(path: Path, key: str | None) -> str:
    return str(path) if key is None else f"'{key}' in {path}"


@contextmanager
def _opened(path: Path, key: str | None) -> Iterator[tuple[IO[bytes], int]]:
    """An array's bytes, and how many there are."""
    with _reading(path):
        if key is None:
            with path.open("rb") as stream:
                yield stream, path.stat().st_size
        else:
            with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as member:
                yield member, archive.getinfo(f"{key}.npy").file_size


def _reading(path: Path) -> AbstractContextManager[None]:
    return reading(path, f"a NumPy {path.suffix} file", _DAMAGE)
