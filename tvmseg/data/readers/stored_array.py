"""Arrays in .npy and .npz files: the header first, the values on request.

`numpy.load` allocates whatever size a header declares, and reads a stack in an .npz whole.
"""

import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from tvmseg.data.checks import REAL_KINDS
from tvmseg.errors import TvmsegError, first_line

MAX_BYTES_AT_ONCE = 2**31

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

    def rows(self) -> Iterator[np.ndarray]:
        """The tensors along the first axis."""
        if self.fortran_order:  # Each row is spread over the whole file.
            yield from self.read()
            return
        with _opened(self.path, self.key) as (stream, _):
            stream.seek(self.offset)
            for _ in range(self.shape[0]):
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


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if path.stat().st_size == 0:
            raise TvmsegError(f"{path} is empty; save it again, or remove it")
        yield
    except TvmsegError:
        raise
    except OSError as error:
        raise TvmsegError(
            f"cannot read {path}: {error.strerror or first_line(error)}; check the file"
        ) from error
    except _DAMAGE as error:
        raise TvmsegError(
            f"{path} is damaged, or is not a NumPy {path.suffix} file ({first_line(error, 80)}); "
            "save it again"
        ) from error
