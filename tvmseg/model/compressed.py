"""A data set as training needs it, in files that are mapped and not loaded."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from tvmseg.model.lattice import Lattices

SUMMARY, SHORTLISTED, TRUTHS, LABELLED = "summary.npz", "shortlisted", "truths", "labelled"
ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Compressed:
    folder: Path
    shape: tuple[int, ...]
    ranking: np.ndarray
    """Every frequency, from the strongest on the training split down."""
    test_energy: np.ndarray
    """Each frequency's mean square on the test split."""
    shortlist: np.ndarray
    """The frequencies whose coefficients are stored."""
    label_rows: np.ndarray
    """For each sample, its row in the table of labelled cells. Row 0 has them all."""
    has_positives: np.ndarray
    extremes: np.ndarray
    """The lowest and the highest value of all inputs."""
    frequencies: np.ndarray
    """The mask."""

    def save(self) -> None:
        arrays = {name: value for name, value in vars(self).items() if name != "folder"}
        np.savez(staged := self.folder / f"new-{SUMMARY}", **arrays)
        staged.replace(self.folder / SUMMARY)

    @staticmethod
    def load(folder: Path) -> "Compressed":
        with np.load(folder / SUMMARY) as arrays:
            fields = dict(arrays)
        return Compressed(folder, tuple(fields.pop("shape").tolist()), **fields)

    def keeping(self, c: int) -> "Compressed":
        """With a smaller mask."""
        return replace(self, frequencies=np.sort(self.ranking[:c]))

    @cached_property
    def lattices(self) -> Lattices:
        return Lattices.of(self.shape)

    @cached_property
    def inputs(self) -> np.ndarray:
        """float32 [samples, c]."""
        order, width = np.argsort(self.shortlist), len(self.shortlist)
        columns = order[np.searchsorted(self.shortlist, self.frequencies, sorter=order)]
        with (
            (self.folder / SHORTLISTED).open("rb") as source,
            TemporaryFile(dir=self.folder) as kept,
        ):
            while block := source.read(4 * width * ROWS_AT_ONCE):
                kept.write(np.frombuffer(block, "f4").reshape(-1, width).take(columns, axis=1).data)
            kept.flush()
            return np.memmap(kept, "f4", "r").reshape(-1, len(columns)).view(np.ndarray)

    def cells(self, rows: np.ndarray, lattice: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The truths and the cells that count, as uint8 [rows, cells]; None if all count."""
        truths, labelled = self._bits
        label_rows, unpack = self.label_rows[rows], self.lattices.unpack
        is_whole = not (label_rows.any() or self.lattices.overhangs)
        counted = None if is_whole else unpack(labelled[label_rows, lattice])
        return unpack(truths[rows, lattice]), counted

    @cached_property
    def _bits(self) -> list[np.ndarray]:
        row = len(self.lattices), -(-self.lattices.cells // 8)
        files = (np.memmap(self.folder / name, "u1", "r") for name in (TRUTHS, LABELLED))
        return [file.reshape(-1, *row).view(np.ndarray) for file in files]
