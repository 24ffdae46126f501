"""What a model says of itself beside its graph. No compiler pass reads it."""

import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass

import numpy as np
import onnx
from pydantic import ConfigDict, TypeAdapter, ValidationError

from tvmseg.errors import TvmsegError, first_problem
from tvmseg.preprocessing import Preprocessing

KEY = "tvmseg"
MOST_BYTES = 2**28


@dataclass(frozen=True)
class History:
    """Of the model's training data. The arrays are as `packed` gives them."""

    fingerprint: str
    """Of the samples' names."""
    splits: str
    """For each sample: 1 trained, 2 validated, 3 tested and 0 was left out."""
    marks: str
    """Hashes of samples that it, or the model that it started from, was trained on."""
    lowest: float
    highest: float
    """Of the inputs' values."""


@dataclass(frozen=True)
class Metadata:
    __pydantic_config__ = ConfigDict(extra="forbid")

    preprocessing: Preprocessing
    history: History | None = None


def packed(numbers: np.ndarray) -> str:
    return b64encode(zlib.compress(numbers.astype("<u4").tobytes())).decode()


def unpacked(text: str) -> np.ndarray:
    try:
        return np.frombuffer(zlib.decompressobj().decompress(b64decode(text), MOST_BYTES), "<u4")
    except (ValueError, zlib.error) as error:
        raise TvmsegError(f"the model's '{KEY}' metadata is damaged; export it again") from error


_JSON = TypeAdapter(Metadata)


def write_metadata(model: onnx.ModelProto, metadata: Metadata) -> None:
    others = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, others | {KEY: _JSON.dump_json(metadata).decode()})


def read_metadata(model: onnx.ModelProto) -> Metadata | None:
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), None)
    if text is None:
        return None
    try:
        return _JSON.validate_json(text)
    except ValidationError as error:
        raise TvmsegError(
            f"the model's '{KEY}' metadata is damaged or of a newer format "
            f"({first_problem(error)}); export it again, or upgrade tvmseg"
        ) from error


def preprocessing_of(model: onnx.ModelProto, shape: tuple[int, ...]) -> Preprocessing:
    """`shape` is that of the graph's samples."""
    metadata = read_metadata(model)
    if metadata is None:
        return Preprocessing.assumed(shape)
    if metadata.preprocessing.shape != shape:
        raise TvmsegError(
            f"the model takes samples of shape {shape}, but its metadata describes "
            f"{metadata.preprocessing.shape}; export it again"
        )
    return metadata.preprocessing
