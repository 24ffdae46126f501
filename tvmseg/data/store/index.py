"""All that a store knows of its samples beside their cells: JSON, in an array of bytes."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from tvmseg.data.samples import Sample
from tvmseg.data.store.arrays import StoreArray
from tvmseg.data.store.header import METADATA, Header, damaged


@dataclass(frozen=True)
class Index:
    """Of a store or of one chunk. Each list has an item a sample, but the last."""

    names: list[str] = field(default_factory=list)
    sequences: list[str] = field(default_factory=list)
    stored_as: list[str] = field(default_factory=list)
    has_truth: list[bool] = field(default_factory=list)
    has_labelled: list[bool] = field(default_factory=list)
    checksums: list[list[int]] = field(default_factory=list)
    """For each chunk, those of the sample arrays."""

    def add(self, sample: Sample) -> None:
        self.names.append(sample.name)
        self.sequences.append(sample.sequence)
        self.stored_as.append(sample.stored_as)
        self.has_truth.append(sample.truth is not None)
        self.has_labelled.append(sample.labelled is not None)

    @staticmethod
    def joined(indices: Iterable["Index"]) -> "Index":
        whole = Index()
        for index in indices:
            for name, items in vars(index).items():
                getattr(whole, name).extend(items)
        return whole


def write_index(store: Path, header: Header, index: Index, staging: Path) -> None:
    # The header has no checksum of its own, so a copy goes under this one.
    text = json.dumps({"header": asdict(header), **vars(index)}, separators=(",", ":"))
    array = _array(store, len(text))
    array.describe(len(text), staging)
    array.write(0, np.frombuffer(text.encode("ascii"), np.uint8), staging)


def read_index(store: Path, header: Header) -> Index:
    from pydantic import TypeAdapter

    array = _array(store)
    text = bytes(array.read(0, None))
    try:
        fields = json.loads(text)
        copy, index = TypeAdapter(Header).validate_python(fields.pop("header")), Index(**fields)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(store, f"{array.key(0)} is no index") from error
    if copy != header:
        raise damaged(store, f"{METADATA} does not match the index")
    # Results are saved under these names.
    if re.search(r"\0/|[\0/]\.\.[\0/]", "\0".join(["", *index.names, ""])):
        raise damaged(store, "a sample's name leads out of its folder")
    return index


def _array(store: Path, length: int = 0) -> StoreArray:
    return StoreArray(store, "index", "uint8", (length,))
