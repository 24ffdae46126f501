"""An .npz of tensors. The keys tell one sample (`input`) from a stack (`inputs`)."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from tvmseg.data.checks import binary_mask, check_shape, finite_float32
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.stored_array import StoredArray, array_names, stored_array
from tvmseg.data.samples import Sample, Samples
from tvmseg.errors import TvmsegError

MAX_ROWS = 10_000_000


def open_arrays(source: Source, shape: tuple[int, ...] | None) -> Samples | None:
    names = array_names(source.path)
    single, stack = names & {"input", "truth"}, names & {"inputs", "truths"}
    if single and stack:
        raise TvmsegError(
            f"{source.path} mixes '{min(single)}' with '{min(stack)}'; "
            "use 'input' and 'truth' for one sample, or 'inputs' and 'truths' for a stack"
        )
    if "input" in names:
        return _single(source, names, shape)
    if "inputs" in names:
        return _stack(source, names, shape)
    return None


def _single(source: Source, names: set[str], shape: tuple[int, ...] | None) -> Samples:
    tensor = stored_array(source.path, "input")
    check_shape(tensor.shape, shape, str(tensor))
    masks = [_beside(tensor, key, names) for key in ("truth", "labelled")]

    def read() -> Iterator[Sample]:
        values = finite_float32(tensor.read(), str(tensor))
        truth, labelled = (
            binary_mask(mask.read(), mask.shape, str(mask)) if mask else None for mask in masks
        )
        yield Sample(
            source.name, source.folder_sequence, values, truth, labelled, tensor.dtype.name
        )

    return Samples((source.folder_sequence,), read)


def _stack(source: Source, names: set[str], shape: tuple[int, ...] | None) -> Samples:
    tensors = stored_array(source.path, "inputs")
    check_shape(tensors.shape[1:], shape, f"each row of {tensors}")
    count = tensors.shape[0]
    if not 1 <= count <= MAX_ROWS:
        raise TvmsegError(f"{tensors} has {count:,} rows; give 1 to {MAX_ROWS:,} in one file")
    truths, labelled = (_beside(tensors, key, names) for key in ("truths", "labelled"))
    sequences = _sequences(source, count) if "sequences" in names else (str(source.path),) * count

    def read() -> Iterator[Sample]:
        rows = zip(tensors.rows(), _mask_rows(truths), _mask_rows(labelled), strict=False)
        for row, (values, truth, counted) in enumerate(rows):
            tensor = finite_float32(values, f"row {row} of {tensors}")
            name = source.row_name(row, count)
            yield Sample(name, sequences[row], tensor, truth, counted, tensors.dtype.name)

    return Samples(sequences, read)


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


def _mask_rows(masks: StoredArray | None) -> Iterator[np.ndarray | None]:
    if masks is None:
        return repeat(None)
    return (
        binary_mask(values, masks.shape[1:], f"row {row} of {masks}")
        for row, values in enumerate(masks.rows())
    )


def _sequences(source: Source, count: int) -> tuple[str, ...]:
    labels = stored_array(source.path, "sequences", allow_text=True)
    check_shape(labels.shape, (count,), str(labels))
    return tuple(f"{source.path}:{label}" for label in labels.read().tolist())


READER = Reader(".npz", "'input' (one tensor) or 'inputs' (a stack)", open_arrays)
