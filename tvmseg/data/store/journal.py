"""What lets an unfinished store resume: the request, and a receipt for each whole chunk."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from tvmseg.data.store.arrays import sample_arrays
from tvmseg.data.store.header import Header
from tvmseg.data.store.index import Index
from tvmseg.files import RESULT_MARK, move_files, whole_file

JOURNAL = f"{RESULT_MARK}journal"
REQUEST, RECEIPTS = f"{JOURNAL}/request.json", f"{JOURNAL}/receipts"


@dataclass(frozen=True)
class Request:
    """A job as the user put it, which stays the same when a bad file is mended or removed."""

    sources: list[str]
    """Absolute paths, or words for the simulator."""
    options: str

    def has_sources_of(self, earlier: "Request") -> bool:
        given = set(self.sources)
        return self.sources == [
            source
            for source in earlier.sources
            if source in given or not Path(source).is_absolute() or os.path.lexists(source)
        ]


@dataclass(frozen=True)
class Journal:
    store: Path

    def request(self) -> Request | None:
        try:
            return Request(**json.loads((self.store / REQUEST).read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def begin(self, request: Request) -> None:
        (self.store / RECEIPTS).mkdir(parents=True, exist_ok=True)
        with whole_file(self.store / REQUEST) as file:
            file.write_text(json.dumps(vars(request)))

    def record(self, chunk: int, fingerprint: str, index: Index, staging: Path) -> None:
        name = _receipt(chunk, fingerprint)
        for folder in (JOURNAL, RECEIPTS):
            (staging / folder).mkdir(exist_ok=True)
        (staging / name).write_text(json.dumps(vars(index)))
        move_files([name], staging, self.store)

    def receipt(self, chunk: int, fingerprint: str) -> Index:
        return Index(**json.loads((self.store / _receipt(chunk, fingerprint)).read_bytes()))

    def count(self) -> int:
        return sum(1 for _ in os.scandir(self.store / RECEIPTS))

    def keep_sound(self, header: Header, fingerprints: list[str]) -> set[int]:
        """The chunks that are whole and whose inputs are unchanged. The others are removed."""
        arrays, sound, kept = sample_arrays(self.store, header), set(), set()
        for chunk, fingerprint in enumerate(fingerprints):
            try:
                [checksums] = self.receipt(chunk, fingerprint).checksums
                for array, checksum in zip(arrays, checksums, strict=True):
                    array.checked(chunk, checksum)
            except (FileNotFoundError, ValueError):  # A power cut can leave a file short.
                continue
            sound.add(chunk)
            kept |= {_receipt(chunk, fingerprint), *(array.key(chunk) for array in arrays)}
        for folder in (RECEIPTS, *(array.name for array in arrays)):
            for file in list((self.store / folder).glob("*")):
                if f"{folder}/{file.name}" not in kept:
                    file.unlink()
        return sound

    def clear(self, *, keep_journal: bool) -> None:
        """Remove the staging folders of earlier runs, which also shuts their workers out."""
        for folder in list(self.store.glob(f"{RESULT_MARK}*")):
            if not (keep_journal and folder.name == JOURNAL):
                shutil.rmtree(folder)


def _receipt(chunk: int, fingerprint: str) -> str:
    return f"{RECEIPTS}/{chunk}-{fingerprint}.json"
