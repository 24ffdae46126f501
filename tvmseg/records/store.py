"""A folder of tuning records: one small JSON file for each model, target and precision."""

import json
import os
import re
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError

from tvmseg.choices import Site
from tvmseg.errors import TvmsegError, first_line, first_problem
from tvmseg.files import cache_path, check_folder, locked, whole_file, writing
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
    kernels_key: str
    """Of its default workloads, which differ if, say, only one of two bases folds."""
    weights_key: str
    target: Target
    precision: Precision
    threads: int
    """That share a kernel."""
    measured_on: str
    unit: Unit
    default_cost: PositiveFloat
    tuned_cost: PositiveFloat
    """Of one call. They are the same if nothing beat the default."""
    sites: list[Site]

    @property
    def is_timed(self) -> bool:
        return self.unit == "µs"

    @property
    def share(self) -> float:
        return self.tuned_cost / self.default_cost

    @property
    def name(self) -> str:
        cpu, figures = re.sub(r"\W", "_", self.target.cpu[:40]), code_figures(self.target)
        keys = json.dumps([figures, self.model_key, self.kernels_key], sort_keys=True)
        how = "timed" if self.is_timed else "counted"
        return f"{cpu}-{self.precision}-{how}-{sha256(keys.encode()).hexdigest()[:16]}"

    def holds(self, site: Site, weights_key: str) -> bool:
        """Whether skipping pays depends on the weights, and the site's other choices on that."""
        return site.choices.skips is None or weights_key == self.weights_key


def code_figures(target: Target) -> dict[str, object]:
    """What a target's code depends on. Its name, its emulator and its page size are not."""
    names = "instruction_set", "cpu", "vector_bytes", "vector_registers", "l1_kib"
    figures = {name: getattr(target, name) for name in names}
    return figures | {"architecture": target.architecture, "features": sorted(target.features)}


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


def stored_record(name: str, folder: Path) -> Record | None:
    """None if there is nothing that it would be a loss to replace."""
    path = folder / f"{name}{ENDING}"
    try:
        return _read(path) if path.exists() else None
    except TvmsegError as error:
        raise TvmsegError(f"{path} {error}") from error
    except (ValueError, RecursionError):
        return None


def save_record(record: Record, folder: Path, raced: Record | None = None) -> Path:
    """It replaces the one that it has `raced`; but not a better one that came meanwhile."""
    check_folder(folder)
    path = folder / f"{record.name}{ENDING}"
    with writing(path):
        folder.mkdir(parents=True, exist_ok=True)
    with writing(path), locked(folder):
        other = stored_record(record.name, folder)
        if other is None or other == raced or record.share <= other.share:
            with whole_file(path) as draft:
                text = record.model_dump_json(indent=2, exclude_none=True)
                draft.write_text(text + "\n", "utf-8")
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
