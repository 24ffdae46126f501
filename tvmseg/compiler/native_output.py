"""TVM and LLVM write warnings straight to the process's standard error."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

STANDARD_ERROR = 2


@contextmanager
def captured_warnings() -> Iterator[IO[bytes]]:
    """Send them to the yielded file instead."""
    saved = os.dup(STANDARD_ERROR)
    try:
        with tempfile.TemporaryFile() as file:
            os.dup2(file.fileno(), STANDARD_ERROR)
            yield file
    finally:
        os.dup2(saved, STANDARD_ERROR)
        os.close(saved)
