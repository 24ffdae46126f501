"""What a reader is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tvmseg.data.samples import Samples


@dataclass(frozen=True)
class Source:
    """A file to read."""

    path: Path
    name: str
    """Unique within one read."""

    @property
    def folder_sequence(self) -> str:
        """Files of one sample are frames, and their folder is the recording."""
        return str(self.path.parent)

    def row_name(self, row: int, rows: int) -> str:
        return f"{self.name}/{row:0{max(4, len(str(rows - 1)))}}"


@dataclass(frozen=True)
class Reader:
    suffix: str
    holds: str
    """What a file of this format contains, for the error when no reader accepts one."""
    open: Callable[[Source, tuple[int, ...] | None], Samples | None]
    """Given the model's shape if known, check the header; None declines the file."""
