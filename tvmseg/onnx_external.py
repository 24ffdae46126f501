"""Weights that an ONNX file keeps in other files."""

from math import prod
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import external_data_helper

from tvmseg.errors import TvmsegError
from tvmseg.onnx_names import printable, quoted


class Extent(NamedTuple):
    """Where one tensor's bytes are."""

    tensor: onnx.TensorProto
    file: Path
    offset: int
    length: int

    def load(self) -> None:
        with self.file.open("rb") as file:
            file.seek(self.offset)
            self.tensor.raw_data = file.read(self.length)
        self.tensor.ClearField("data_location")
        self.tensor.ClearField("external_data")


def external_extents(model: onnx.ModelProto, path: Path) -> list[Extent]:
    """Each is whole and inside the folder of `path`. Nothing is read yet."""
    tensors = external_data_helper._get_all_tensors(model)
    return [_extent(t, path) for t in tensors if external_data_helper.uses_external_data(t)]


def _extent(tensor: onnx.TensorProto, path: Path) -> Extent:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, folder = entries.get("location", ""), path.parent.resolve()
    subject = f"{printable(path)} keeps weights in {quoted(location)}"
    try:
        file = (folder / location).resolve()
    except RuntimeError:  # A loop of links, which leads to no file.
        file = folder
    if Path(location).is_absolute() or not file.is_relative_to(folder):
        raise TvmsegError(
            f"{subject}, which leads outside the model's folder; "
            "save the model with its external data beside it, under a relative name"
        )
    if not file.is_file():
        raise TvmsegError(f"{subject}, which is missing; copy that file beside the model")
    offset, available = int(entries.get("offset", 0)), file.stat().st_size
    length = int(entries["length"]) if "length" in entries else _bytes_of(tensor)
    if min(offset, length) < 0:
        raise ValueError("its external data has a negative offset or length")
    if offset + length > available:
        raise TvmsegError(
            f"{subject}, which is cut short ({available:,} bytes, where {quoted(tensor.name)} "
            f"ends at {offset + length:,}); copy that file again, or export the model again"
        )
    return Extent(tensor, file, offset, length)


def _bytes_of(tensor: onnx.TensorProto) -> int:
    return prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
