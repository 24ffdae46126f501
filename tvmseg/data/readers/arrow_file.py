"""Checked columns of Feather and Parquet files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tvmseg.data.checks import finite_float32
from tvmseg.data.readers.reader import extra, reading
from tvmseg.errors import TvmsegError
from tvmseg.preparation.settings import MAX_POINTS

Table: TypeAlias = Any
"""pyarrow's, which is imported only when a file needs it."""
Row = TypeVar("Row")
MAX_PARQUET_ROWS = 1_000_000
BUFFER_BYTES = 2**20


def read_feather(path: Path, columns: Sequence[str]) -> Table:
    arrow = extra("pyarrow", "formats", path)
    with _reading(path, "a Feather file"), arrow.OSFile(str(path)) as stream:
        file = arrow.ipc.open_file(stream, options=arrow.ipc.IpcReadOptions(use_threads=False))
        _check_columns(path, file.schema.names, columns)
        table = file.read_all().select(columns)
        _check_rows(path, len(table), MAX_POINTS)
        # Arrow trusts the lengths that a file declares until it is asked not to.
        table.validate(full=True)
        return table


def read_parquet(path: Path, columns: Sequence[str]) -> Table:
    with _parquet(path, columns) as file:
        return file.read(columns, use_threads=False)


def count_parquet_rows(path: Path) -> int:
    with _parquet(path, ()) as file:
        return file.metadata.num_rows


def stream_parquet(
    path: Path,
    columns: Sequence[str],
    rows: Sequence[int],
    decode: Callable[[Table], Row],
    held_at_most: int,
) -> Iterator[Row]:
    """These rows, in this order, of a file too large to decode whole.

    Rows met before their turn are held if it is near. The others cost another pass.
    """
    turns = {row: turn for turn, row in enumerate(rows)}
    held: dict[int, Row] = {}
    with _parquet(path, columns) as file:
        scan, reached = _scan(file, columns, rows), -1
        for turn, row in enumerate(rows):
            if row not in held and row <= reached:
                scan = _scan(file, columns, rows[turn:])
            while row not in held:
                if (found := next(scan, None)) is None:
                    raise ValueError("it has fewer rows than it declares")
                reached, values = found
                if reached not in held and 0 <= turns.get(reached, -1) - turn < held_at_most:
                    held[reached] = decode(values)
            yield held.pop(row)


def numbers(table: Table, columns: Sequence[str], path: Path) -> np.ndarray:
    """float32, with a row for each column."""
    return np.stack(
        [finite_float32(table[name].to_numpy(), f"'{name}' in {path}") for name in columns]
    )


def integers(table: Table, column: str, path: Path) -> np.ndarray:
    values = table[column].to_numpy()
    if values.dtype.kind not in "iu":
        raise TvmsegError(
            f"'{column}' in {path} has a gap or is not of integers; download the file again"
        )
    return values.astype(np.int64)


def _scan(file: Any, columns: Sequence[str], rows: Sequence[int]) -> Iterator[tuple[int, Table]]:
    """Each row, with its number, of the row groups that have one of `rows`."""
    start = 0
    for group in range(file.num_row_groups):
        end = start + file.metadata.row_group(group).num_rows
        if any(start <= row < end for row in rows):
            yield from enumerate(file.iter_batches(1, [group], columns, use_threads=False), start)
        start = end


@contextmanager
def _parquet(path: Path, columns: Sequence[str]) -> Iterator[Any]:
    parquet = extra("pyarrow.parquet", "formats", path)
    with (
        _reading(path, "a Parquet file"),
        parquet.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False) as file,
    ):
        _check_columns(path, file.schema_arrow.names, columns)
        _check_rows(path, file.metadata.num_rows, MAX_PARQUET_ROWS)
        yield file


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    failure = extra("pyarrow", "formats", path).ArrowException
    with reading(path, kind, (failure, ValueError, TypeError)):
        yield


def _check_columns(path: Path, present: Sequence[str], wanted: Sequence[str]) -> None:
    for name in wanted:
        if (count := present.count(name)) != 1:
            raise TvmsegError(
                f"{path} has {count or 'no'} columns named '{name}'; "
                "give the file as the data set ships it"
            )


def _check_rows(path: Path, rows: int, limit: int) -> None:
    if rows > limit:
        raise TvmsegError(f"{path} has {rows:,} rows; give at most {limit:,}")
