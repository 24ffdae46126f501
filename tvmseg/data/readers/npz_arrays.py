"""An .npz of tensors. The keys tell one sample (`input`) from a stack (`inputs`)."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np

from tvmseg.data.checks import binary_mask, check_shape, finite_float32
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.stored_array import StoredArray, array_names, stored_array
from tvmseg.data.recording import Frame, Part
from tvmseg.data.tensor import Tensor
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing


def open_arrays(source: Source, _: Preprocessing | None) -> Part | None:
    names = array_names(source.path)
    single, stack = names & {"input", "truth"}, names & {"inputs", "truths"}
    if single and stack:
        raise TvmsegError(
            f"{source.path} mixes '{min(single)}' with '{min(stack)}'; "
            "use 'input' and 'truth' for one sample, or 'inputs' and 'truths' for a stack"
        )
    if "input" in names:
        return _single(source, names)
    if "inputs" in names:
        return _stack(source, names)
    return None


def _single(source: Source, names: set[str]) -> Part:
    tensor = stored_array(source.path, "input")
    check_shape(tensor.shape, None, str(tensor))
    masks = [_beside(tensor, key, names) for key in ("truth", "labelled")]

    def read(_: Sequence[int]) -> Iterator[Tensor]:
        values = finite_float32(tensor.read(), str(tensor))
        truth, labelled = (
            binary_mask(mask.read(), mask.shape, str(mask)) if mask else None for mask in masks
        )
        yield Tensor(values, truth, labelled, tensor.dtype.name)

    return Part(source.path, "arrays", Tensor, [source.frame(tensor.shape)], read)


def _stack(source: Source, names: set[str]) -> Part:
    tensors = stored_array(source.path, "inputs")
    count, shape = tensors.checked_rows(), tensors.shape[1:]
    masks = [_beside(tensors, key, names) for key in ("truths", "labelled")]
    sequences = _sequences(source, count) if "sequences" in names else (str(source.path),) * count

    def read(rows: Sequence[int]) -> Iterator[Tensor]:
        truths, labelled = (_mask_rows(mask, rows) for mask in masks)
        for row, values in zip(rows, tensors.rows(rows), strict=True):
            tensor = finite_float32(values, f"row {row} of {tensors}")
            yield Tensor(tensor, next(truths), next(labelled), tensors.dtype.name)

    frames = [Frame(source.row_name(row, count), sequences[row], shape) for row in range(count)]
    return Part(source.path, "arrays", Tensor, frames, read)


def _beside(tensor: StoredArray, key: str, names: set[str]) -> StoredArray | None:
    """An optional array that has `tensor`'s shape."""
    if key not in names:
        return None
    mask = stored_array(tensor.path, key)
    if mask.shape != tensor.shape:
        raise TvmsegError(
            f"{mask} has shape {mask.shape}; give it the shape of '{tensor.key}', {tensor.shape}"
        )
    return mask


def _mask_rows(masks: StoredArray | None, rows: Sequence[int]) -> Iterator[np.ndarray | None]:
    if masks is None:
        return repeat(None)
    return (
        binary_mask(values, masks.shape[1:], f"row {row} of {masks}")
        for row, values in zip(rows, masks.rows(rows), strict=True)
    )


def _sequences(source: Source, count: int) -> tuple[str, ...]:
    labels = stored_array(source.path, "sequences", allow_text=True)
    check_shape(labels.shape, (count,), str(labels))
    return tuple(f"{source.path}:{label}" for label in labels.read().tolist())


READER = Reader((".npz",), "'input' (one tensor) or 'inputs' (a stack)", open_arrays)
