"""A folder of tuning records: one small JSON file for each model, target and precision."""

import json
import os
import re
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from tvmseg.choices import Site
from tvmseg.errors import TvmsegError, first_line, first_problem
from tvmseg.files import cache_path, check_folder, whole_file
from tvmseg.target import Precision, Target

FORMAT = 1
ENDING = ".tvmseg-record.json"
LARGEST_RECORD = 4 << 20
"""In bytes; a kernel takes 300."""
Unit = Literal["µs", "instructions", "packets"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    model: str
    """Its name, for people."""
    model_key: str
    target: Target
    precision: Precision
    measured_on: str
    unit: Unit
    default_cost: float
    tuned_cost: float
    """Of one call. They are the same if nothing beat the default."""
    sites: list[Site]

    @property
    def is_timed(self) -> bool:
        return self.unit == "µs"

    @property
    def name(self) -> str:
        return record_name(self.model_key, self.target, self.precision, self.is_timed)


def code_figures(target: Target) -> dict[str, object]:
    """What a target's code depends on. Its name, its emulator and its page size are not."""
    names = "instruction_set", "cpu", "vector_bytes", "vector_registers", "l1_kib"
    figures = {name: getattr(target, name) for name in names}
    return figures | {"architecture": target.architecture, "features": sorted(target.features)}


def record_name(model_key: str, target: Target, precision: Precision, is_timed: bool) -> str:
    digest = sha256(json.dumps(code_figures(target), sort_keys=True).encode()).hexdigest()[:8]
    cpu = re.sub(r"\W", "_", target.cpu[:40])
    return f"{cpu}-{digest}-{precision}-{model_key}-{'timed' if is_timed else 'counted'}"


@dataclass(frozen=True)
class Shelf:
    """All that a folder held when it was read."""

    folder: Path | None = None
    """None if the records are turned off."""
    records: list[Record] = field(default_factory=list)
    """The newest comes first."""
    unreadable: list[str] = field(default_factory=list)


def records_folder(folder: str | Path | None) -> Path:
    if not isinstance(folder, str | os.PathLike | None):
        raise TvmsegError(f"the records are {folder!r}; give the path of a folder")
    return cache_path("records") if folder is None else Path(folder)


def read_records(folder: str | Path | None) -> Shelf:
    """By default those in the user's cache."""
    place = records_folder(folder)
    if folder is not None and not place.is_dir():
        raise TvmsegError(f"{place} is not a folder; give the one that `tvmseg tune` wrote to")
    shelf, dated = Shelf(place), []
    for path in sorted(place.glob(f"*{ENDING}")):
        try:
            dated.append((path.stat().st_mtime, _read(path)))
        except (OSError, ValueError, RecursionError) as error:
            shelf.unreadable.append(f"{path} {_problem(error)}")
    shelf.records.extend(record for _, record in sorted(dated, key=lambda each: -each[0]))
    return shelf


def save_record(record: Record, folder: Path) -> Path:
    check_folder(folder)
    path = folder / f"{record.name}{ENDING}"
    with whole_file(path) as draft:
        draft.write_text(record.model_dump_json(indent=2, exclude_none=True) + "\n", "utf-8")
    return path


def _read(path: Path) -> Record:
    if not path.is_file() or path.stat().st_size > LARGEST_RECORD:
        raise TvmsegError("is not a record; move it away")
    match fields := json.loads(path.read_bytes()):
        case {"format": int(version)} if version > FORMAT:
            raise TvmsegError(f"has the newer format {version}; upgrade tvmseg")
    return Record.model_validate(fields)


def _problem(error: Exception) -> str:
    if isinstance(error, TvmsegError):
        return str(error)
    cause = first_problem(error) if isinstance(error, ValidationError) else first_line(error)
    return f"is damaged ({cause}); tune that model again"
