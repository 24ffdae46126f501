"""What every format offers: the header first, the values on request, and a mask to match."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self, TypeAlias

import numpy as np

from tvmseg.data.readers.image_files.placement import Placement
from tvmseg.data.readers.reader import reading

PathFor: TypeAlias = Callable[[str], Path]
"""Where to write, given the format's suffix."""


@dataclass(frozen=True, eq=False)
class ImageFile:
    """Shapes and arrays are in the file's own order of axes, without an axis for colour."""

    SUFFIXES: ClassVar[tuple[str, ...]]

    path: Path
    shape: tuple[int, ...]
    is_exact: bool = True
    """Whether a zero that was saved is read as zero, and nothing else is. Labels need that."""
    placement: Placement | None = None

    @classmethod
    def open(cls, path: Path) -> Self:
        raise NotImplementedError

    def intensities(self) -> np.ndarray:
        raise NotImplementedError

    def classes(self) -> np.ndarray:
        """Its values as a label, with zero for the background."""
        return self.intensities()

    def write_mask(self, mask: np.ndarray, path_for: PathFor) -> Path:
        raise NotImplementedError


@contextmanager
def decoding(path: Path, kind: str, logger: str) -> Iterator[list[logging.LogRecord]]:
    """Call a library on a file. What it logs is collected, and stays off the terminal."""
    records, thread = list[logging.LogRecord](), threading.get_ident()

    def passes(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            records.append(record)
        return record.thread != thread

    logging.getLogger(logger).addFilter(passes)
    try:
        # On a damaged file, these parsers raise almost every built-in exception.
        with reading(path, kind, (Exception,)), warnings.catch_warnings(action="ignore"):
            yield records
    finally:
        logging.getLogger(logger).removeFilter(passes)
