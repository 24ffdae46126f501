"""Finds the record for each workload of a model, or says why none applies."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tvmseg.choices import Choices, Site, Workload
from tvmseg.records.store import Record, Shelf, code_figures
from tvmseg.runtime.build_log import Use
from tvmseg.target import Precision, Target

NEAR = 1.5
"""By which factor each size may differ. Another mask of the same `c` stays well within it, and
choices for a workload much larger or smaller can be slower than the rules'."""


@dataclass
class Advice:
    """A `Chooser` that remembers its answers."""

    shelf: Shelf
    target: Target
    precision: Precision
    model_key: str
    weights_key: str = ""
    threads: int = 1
    uses: dict[Workload, Use] = field(default_factory=dict)

    def __call__(self, workload: Workload) -> Choices:
        if workload not in self.uses:
            self.uses[workload] = self._find(workload)
        return self.uses[workload].site.choices

    def _find(self, workload: Workload) -> Use:
        def unused(reason: str) -> Use:
            return Use(site=Site(workload=workload), source="default", reason=reason)

        if self.shelf.folder is None:
            return unused("the records are turned off")
        if not self.shelf.records:
            return unused("there are no records")
        ours = [record for record in self.shelf.records if not self._differences(record)]
        if not ours:
            return unused(self._other_target(min(self.shelf.records, key=self._unlikeness)))
        usable = [record for record in ours if record.precision == self.precision]
        if not usable:
            return unused(f"the records are for {_listed([r.precision for r in ours])}")
        threads = [str(record.threads) for record in usable]
        if not (usable := [record for record in usable if record.threads == self.threads]):
            return unused(f"the records are for kernels on {_listed(threads)} threads")
        alike = [
            (distance, record, site)
            for record in usable
            for site in record.sites
            if (distance := workload.distance(site.workload))
        ]
        if not alike:
            return unused("no record has a kernel of this kind")

        def rank(found: tuple[tuple[float, float], Record, Site]) -> tuple[object, ...]:
            """A clock knows better than a count, and a model's own record won as a whole."""
            (largest, product), record, _ = found
            is_own = record.model_key == self.model_key and product == 1
            return largest > NEAR, not is_own, not record.is_timed, product

        (largest, _), record, site = min(alike, key=rank)
        if largest > NEAR:
            return unused(f"the nearest record, for {site.workload}, is too different")
        if not record.holds(site, self.weights_key):
            return unused(f"what {record.model} gained by its skipping needs the same weights")
        is_exact, how = largest == 1, "timed" if record.is_timed else f"{record.unit} counted"
        return Use(
            site=Site(workload=workload, choices=site.choices),
            source="exact" if is_exact else "nearest",
            reason=("" if is_exact else f"{site.workload} of ")
            + f"{record.model}, {how} on {record.measured_on}",
        )

    def _differences(self, record: Record) -> list[str]:
        ours, theirs = code_figures(self.target), code_figures(record.target)
        return [name for name in ours if ours[name] != theirs[name]]

    def _unlikeness(self, record: Record) -> tuple[bool, int]:
        return record.target.name != self.target.name, len(self._differences(record))

    def _other_target(self, likest: Record) -> str:
        name, differences = likest.target.name, self._differences(likest)
        if name == self.target.name:
            return f"the target's {_listed(differences)} changed since it was tuned"
        if "architecture" not in differences:
            return f"the nearest records are for {name}, which differs in {_listed(differences)}"
        return f"the records are for {_listed([r.target.name for r in self.shelf.records])}"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(sorted(set(names)))
