"""What a model says of itself beside its graph. No compiler pass reads it."""

from dataclasses import dataclass

import onnx
from pydantic import ConfigDict, TypeAdapter, ValidationError

from tvmseg.errors import TvmsegError, first_problem
from tvmseg.preprocessing import Preprocessing

KEY = "tvmseg"


@dataclass(frozen=True)
class SplitRecord:
    """With the same data, the seed gives the splits of the model's training again."""

    seed: int
    fingerprint: str


@dataclass(frozen=True)
class Metadata:
    __pydantic_config__ = ConfigDict(extra="forbid")

    preprocessing: Preprocessing
    split: SplitRecord | None = None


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
