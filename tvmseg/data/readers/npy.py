"""An .npy file: one tensor or a stack of them, without truths."""

from collections.abc import Iterator, Sequence

from tvmseg.data.checks import check_shape, finite_float32
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.stored_array import StoredArray, stored_array
from tvmseg.data.recording import Frame, Part
from tvmseg.data.tensor import Tensor
from tvmseg.preprocessing import Preprocessing


def open_npy(source: Source, model: Preprocessing | None) -> Part:
    array = stored_array(source.path)
    if model and len(array.shape) == len(model.shape) + 1:
        return _stack(source, array)
    check_shape(array.shape, None, str(array))

    def read(_: Sequence[int]) -> Iterator[Tensor]:
        yield Tensor(finite_float32(array.read(), str(array)), stored_as=array.dtype.name)

    return Part(source.path, "arrays", Tensor, [source.frame(array.shape)], read)


def _stack(source: Source, array: StoredArray) -> Part:
    count, sequence, shape = array.checked_rows(), str(source.path), array.shape[1:]

    def read(rows: Sequence[int]) -> Iterator[Tensor]:
        for row, values in zip(rows, array.rows(rows), strict=True):
            tensor = finite_float32(values, f"row {row} of {array}")
            yield Tensor(tensor, stored_as=array.dtype.name)

    frames = [Frame(source.row_name(row, count), sequence, shape) for row in range(count)]
    return Part(source.path, "arrays", Tensor, frames, read)


READER = Reader((".npy",), "a tensor or a stack of them", open_npy)
