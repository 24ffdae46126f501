"""Every trial of one model on one target, in MetaSchedule's database, so that a search resumes.

Each run appends to files of its own, since that database takes one writer. A record's time is a
share of the default's in the same trial, which makes boards, days and counts comparable.
"""

import errno
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from tvm.s_tir.meta_schedule import database

from tvmseg.choices import Choices, Site, Workload
from tvmseg.files import writing
from tvmseg.tuning.traces import schedule_of, site_in, workload_module

FOLDER = "trials-1"
"""With the format's version."""
WORKLOADS, TRIALS = "workloads.json", "trials.json"
FAILED = 1e10
"""MetaSchedule's time for a candidate that has none."""


class History:
    def __init__(self, records: Path, name: str) -> None:
        self.shares: dict[Workload, dict[Choices, list[float]]] = defaultdict(dict)
        folder = records / FOLDER / name
        for run in sorted(folder.glob("run-*")):
            for site, share in _read_run(run):
                self._remember(site, share)
        self.resumed = len(self)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            run = Path(mkdtemp(prefix="run-", dir=folder))
            run.chmod(folder.stat().st_mode)
        self._run = run
        self._database = database.JSONDatabase(str(run / WORKLOADS), str(run / TRIALS))

    def __len__(self) -> int:
        """How many schedules of single workloads have been tried."""
        return sum(map(len, self.shares.values()))

    def add(self, site: Site, share: float) -> None:
        with writing(self._run):
            size = (self._run / TRIALS).stat().st_size
            workload = self._database.commit_workload(workload_module(site.workload))
            record = database.TuningRecord(schedule_of(site).trace, workload, [share])
            self._database.commit_tuning_record(record)
            # The database does not notice a write that fails.
            grew = (self._run / TRIALS).stat().st_size > size
            if not (grew and all(_ends_whole(self._run / name) for name in (WORKLOADS, TRIALS))):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._remember(site, share)

    def _remember(self, site: Site, share: float) -> None:
        self.shares[site.workload].setdefault(site.choices, []).append(share)


def _ends_whole(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1))
        return file.read() == b"\n"


def _read_run(run: Path) -> Iterator[tuple[Site, float]]:
    """Line by line: MetaSchedule's own reader refuses the whole of a file whose end is torn."""
    workloads = dict(_lines(run / WORKLOADS, database.Workload.from_json))

    def trial(fields: Any) -> tuple[Site, float]:
        number, (trace, (share,), _, _) = fields
        record = database.TuningRecord.from_json([trace, [share], None, None], workloads[number])
        if not share > 0:
            raise ValueError("not a time")
        return site_in(record.as_measure_candidate().sch.mod["main"]), float(share)

    return (each for _, each in _lines(run / TRIALS, trial))


def _lines(path: Path, parse: Callable[[Any], Any]) -> Iterator[tuple[int, Any]]:
    """Those that can be read, with their numbers."""
    for number, line in enumerate(path.read_bytes().splitlines() if path.is_file() else ()):
        with suppress(ValueError, TypeError, LookupError, RuntimeError):
            yield number, parse(json.loads(line))
