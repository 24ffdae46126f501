"""What a store says of itself, in the attributes of its Zarr group."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

from tvmseg.errors import TvmsegError, first_line, first_problem
from tvmseg.files import whole_file
from tvmseg.preprocessing import Preprocessing

FORMAT = 1
KEY, METADATA = "tvmseg", "zarr.json"
CHUNK_CELLS, MOST_CHUNK_ROWS = 2**20, 64


@dataclass(frozen=True)
class Header:
    preprocessing: Preprocessing
    samples: int
    chunk_rows: int
    simulated: str | None
    """The simulator's version and seed, if it made the samples."""
    fingerprint: str
    """Of the data set that the store was made from."""
    finished: bool = False
    format: int = FORMAT

    @property
    def chunks(self) -> int:
        return math.ceil(self.samples / self.chunk_rows)

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return self.chunk_rows, *self.preprocessing.shape

    def rows_of(self, chunk: int) -> slice:
        return slice(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.samples))


def chunk_rows_for(preprocessing: Preprocessing) -> int:
    return min(max(CHUNK_CELLS // preprocessing.cells, 1), MOST_CHUNK_ROWS)


def is_store(folder: Path) -> bool:
    """An array bears the mark too, so that a store without its header is not passed over."""
    files = folder / METADATA, folder / "tensors" / METADATA
    return any(file.is_file() and f'"{KEY}":'.encode() in file.read_bytes() for file in files)


def damaged(store: Path, cause: str) -> TvmsegError:
    return TvmsegError(f"the store {store} is damaged ({cause}); delete it and run prepare again")


def write_header(store: Path, header: Header) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": {KEY: asdict(header)}}
    with whole_file(store / METADATA) as file:
        file.write_text(json.dumps(group, indent=2) + "\n")


def read_header(store: Path) -> Header:
    from pydantic import TypeAdapter, ValidationError

    try:
        fields = json.loads((store / METADATA).read_bytes())["attributes"][KEY]
        if fields["format"] <= FORMAT and fields["preprocessing"]["format"] <= Preprocessing.format:
            return TypeAdapter(Header).validate_python(fields)
    except ValidationError as error:
        raise damaged(store, f"{METADATA}: {first_problem(error)}") from error
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(store, f"{METADATA}: {first_line(error, 80)}") from error
    raise TvmsegError(
        f"the store {store} has a newer format than this tvmseg reads; upgrade tvmseg"
    )
