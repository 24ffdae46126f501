"""An .npy file: one tensor or a stack of them, without truths."""

from collections.abc import Iterator

from tvmseg.data.checks import check_shape, finite_float32
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.stored_array import StoredArray, stored_array
from tvmseg.data.samples import Sample, Samples
from tvmseg.errors import TvmsegError


def open_npy(source: Source, shape: tuple[int, ...] | None) -> Samples:
    array = stored_array(source.path)
    if array.shape[1:] == shape:
        return _stack(source, array)
    check_shape(array.shape, shape, str(array))

    def read() -> Iterator[Sample]:
        tensor = finite_float32(array.read(), str(array))
        yield Sample(source.name, source.folder_sequence, tensor, stored_as=array.dtype.name)

    return Samples((source.folder_sequence,), read)


def _stack(source: Source, array: StoredArray) -> Samples:
    count, sequence = array.shape[0], str(source.path)
    if count == 0:
        raise TvmsegError(f"{array} is a stack of no tensors; fill it, or remove it")
    check_shape(array.shape[1:], None, f"each row of {array}")

    def read() -> Iterator[Sample]:
        for row, values in enumerate(array.rows()):
            tensor = finite_float32(values, f"row {row} of {array}")
            yield Sample(source.row_name(row, count), sequence, tensor, stored_as=array.dtype.name)

    return Samples((sequence,) * count, read)


READER = Reader(".npy", "a tensor or a stack of them", open_npy)
