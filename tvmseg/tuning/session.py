"""Tunes one model until a deadline: search, then the final race, then its record."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from tvm.support.popen_pool import PopenPoolExecutor

from tvmseg.choices import DEFAULT
from tvmseg.errors import TvmsegError
from tvmseg.progress import note
from tvmseg.records.matching import Advice
from tvmseg.records.store import read_records, save_record, stored_record
from tvmseg.reports.inputs import Paths
from tvmseg.tuning.builder import TrialBuilder, cores
from tvmseg.tuning.display import Display
from tvmseg.tuning.exam import Exam, two_exams
from tvmseg.tuning.final_race import LEAST_HEATS, final_race
from tvmseg.tuning.history import History
from tvmseg.tuning.lab import Lab, Outcome, Running
from tvmseg.tuning.report import TunedKernel, TunedModel
from tvmseg.tuning.runner import TrialRunner, lanes_of
from tvmseg.tuning.search import Search
from tvmseg.tuning.space import Evidence
from tvmseg.tuning.subject import Subject

FIRST_CANDIDATES, MOST_CANDIDATES = 2.0, 10
BATCH_SECONDS = 8
"""Larger batches waste less on the reference, and this is about what a kill then loses."""
HEATS, RACE_SHARE = 16, 0.12
"""What is set aside for the final race: so many heats, or this share of the time if it is less."""
BUILD_SHARE = 0.3
"""What building that race takes, of the time for compiling and verifying a bundle."""


@dataclass
class Session:
    subject: Subject
    data: Paths
    is_built_in: bool
    records: Path
    pool: PopenPoolExecutor
    display: Display
    progress: list[tuple[float, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        subject, machine = self.subject, self.subject.machine
        self._start, self._lanes = monotonic(), lanes_of(subject.address)
        self._name = subject.record({}).name
        stored_record(self._name, self.records)  # Refuses now what may not be replaced later.
        self._history = History(self.records, self._name)
        shelf, keys = read_records(self.records), (subject.log.model_key, subject.log.weights_key)
        advice = Advice(shelf, machine.target, machine.precision, *keys, machine.threads)
        evidence = Evidence(subject.is_timed, bool(self.data) or self.is_built_in)
        self._search = Search(self._history, evidence, advice)

    def run(self, deadline: float) -> TunedModel:
        subject, search, history = self.subject, self._search, self._history
        if history.resumed:
            note(f"Resuming {subject.name} from the {history.resumed:,} schedules tried before.")
        exam, final_exam = two_exams(subject.default, self.data, subject.is_timed)
        with self._lab(exam) as lab:
            self._explore(lab, deadline)
            rejected = dict(lab.runner.faults) | {"it crashes or hangs": search.crashes}
        if search.last_failure and not search.measured:
            raise TvmsegError(
                f"no trial could be measured ({search.last_failure}); check the target file, "
                "and the device with `tvmseg verify`"
            )
        self.display.status = f"{subject.name}: verifying the winner, and racing it"
        last = stored_record(self._name, self.records)
        winner = dict.fromkeys(search.workloads, DEFAULT) | search.best
        with self._lab(final_exam) as lab:
            final = final_race(subject, lab, winner, last, deadline)
        if final.is_refused:
            search.refuse(search.best)
        record, sides = final.record, (final.before, final.after)
        return TunedModel(
            name=subject.name,
            inputs=exam.description,
            before=record.default_cost,
            after=record.tuned_cost,
            is_tuned=any(site.choices.made for site in record.sites),
            verdict=final.verdict,
            kernels=[
                TunedKernel(site, *(side.kernels.get(site.workload) for side in sides))
                for site in record.sites
            ],
            schedules=len(history) - history.resumed,
            resumed=history.resumed,
            rejected={reason: count for reason, count in rejected.items() if count},
            progress=self.progress,
            record=save_record(record, self.records, last),
        )

    def _explore(self, lab: Lab, deadline: float) -> None:
        heat = self._measure_default(lab)

        def end() -> float:
            return deadline - self._ending_seconds(heat, deadline)

        # This machine is timed only while nothing is built; a board works meanwhile.
        lanes = self._lanes if self.subject.address.is_board else 0
        running, size, seconds = list[Running](), FIRST_CANDIDATES, list[float]()
        while not seconds or monotonic() + min(seconds) / 2 < end():
            start = monotonic()
            trials = [self._search.propose(round(size)) for _ in range(cores())]
            running += map(lab.start, lab.build(trials))
            self._learn(lab, lab.wait(running, lanes, end()))
            seconds.append(monotonic() - start)
            wanted = min(max(BATCH_SECONDS, 2 * min(seconds)), end() - monotonic())
            size = min(max(size * wanted / seconds[-1], 1), 2 * size, MOST_CANDIDATES)
        # What is still running may take a little of the race's time, and the only trials all of it.
        patience = monotonic() + BATCH_SECONDS if self._search.measured else float("inf")
        self._learn(lab, lab.wait(running, 0, patience))

    def _measure_default(self, lab: Lab) -> float:
        """Returns the seconds that a heat of the final race is likely to take."""
        while not (self._search.is_ready or self._search.measured):
            (built,) = lab.build([self._search.propose(0)])
            start = monotonic()
            self._learn(lab, lab.wait([lab.start(built)], 0))
        return monotonic() - start

    def _ending_seconds(self, heat: float, deadline: float) -> float:
        """For building the final race and running it, and for verifying a winner."""
        heats = LEAST_HEATS if self.subject.is_timed else 1
        if not self._search.best:
            return BUILD_SHARE * self.subject.check_seconds + heats * heat
        racing = min(HEATS * heat, RACE_SHARE * (deadline - self._start)) * self.subject.is_timed
        return (1 + BUILD_SHARE) * self.subject.check_seconds + max(racing, (heats + 1) * heat)

    def _learn(self, lab: Lab, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            lab.discard(outcome.built)
            self._search.learn(outcome)
        if costs := self._search.costs:
            (default, best), unit = costs, self.subject.unit
            self.progress.append((monotonic() - self._start, best / default))
            digits = int(self.subject.is_timed)
            self.display.status = (
                f"{self.subject.name}: {len(self._history):,} schedules tried; best about "
                f"{best:,.{digits}f} {unit}, default {default:,.{digits}f}"
            )

    @contextmanager
    def _lab(self, exam: Exam) -> Iterator[Lab]:
        subject, inputs = self.subject, len(exam.calls)
        builder = TrialBuilder(
            self.pool, subject.default.folder, inputs, subject.is_timed, subject.scratch
        )
        runner = TrialRunner(exam, subject.device, subject.address, self._lanes)
        try:
            yield Lab(builder, runner, subject.machine.tvm_target(), self.display.show_absence)
        finally:
            runner.stopped.set()
            self.display.show_absence(None)
