"""The YAML file that describes a map_server map."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from tvmseg.data.readers.reader import reading
from tvmseg.errors import TvmsegError, first_problem

YAML_SUFFIXES = (".yaml", ".yml")
IMAGE_SUFFIXES = (".pgm", ".png", ".bmp", ".tif", ".tiff", ".pnm", ".ppm", ".jpg", ".jpeg")
MAX_YAML_BYTES = 2**16
TELLTALE_KEY = re.compile(rb"^(image|negate|occupied_thresh|free_thresh)\b", re.MULTILINE)
Share = Annotated[float, Field(ge=0, le=1)]
AnyCase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)


class MapDescription(BaseModel, frozen=True):
    image: Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=4096)]
    """Absolute, or relative to the YAML's folder."""
    mode: Annotated[Literal["trinary", "scale", "raw"], AnyCase] = "trinary"
    resolution: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    origin: Annotated[list[float], Field(min_length=3, max_length=3)]
    """x, y and yaw. They are only passed on, so a saver's NaN for the yaw does no harm."""
    negate: bool
    occupied_thresh: Share
    free_thresh: Share

    @model_validator(mode="after")
    def _thresholds_ascend(self) -> Self:
        if self.free_thresh > self.occupied_thresh:
            raise ValueError("free_thresh is above occupied_thresh")
        return self


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES


def read_description(path: Path) -> MapDescription:
    document = _load(path)
    if not isinstance(document, dict) or not document.keys() & MapDescription.model_fields:
        raise TvmsegError(
            f"{path} does not describe a map; give a map_server YAML, with `image` and "
            "`resolution`, or the folder of a ROS 2 bag"
        )
    try:
        return MapDescription.model_validate(document)
    except ValidationError as error:
        raise TvmsegError(f"{path} is a broken map ({first_problem(error)}); correct it") from error


def write_description(path: Path, description: MapDescription) -> None:
    fields = description.model_dump() | {"negate": int(description.negate)}  # As ROS 1 needs it.
    text = yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, allow_unicode=True)
    path.write_text(text, "utf-8")


def image_of(path: Path, description: MapDescription) -> Path:
    image = path.parent / description.image
    with reading(path, "a map", ()):
        if not image.is_file():
            raise TvmsegError(
                f"{path} names the image {image}, which is not there; correct its `image` key"
            )
    return image


def is_meant_as_map(path: Path) -> bool:
    """A broken map counts too, so that it is reported and not passed over."""
    try:
        document = _load(path)
    except TvmsegError:
        document = None
    if isinstance(document, dict):
        # Other files have an `image` or a `resolution` too, but among keys of their own.
        return len(document.keys() & MapDescription.model_fields) >= (min(len(document), 2) or 1)
    with path.open("rb") as file:
        has_key = TELLTALE_KEY.search(file.read(MAX_YAML_BYTES)) is not None
    return has_key or any(path.with_suffix(suffix).exists() for suffix in IMAGE_SUFFIXES)


def _load(path: Path) -> object:
    with reading(path, "YAML", (yaml.YAMLError, ValueError, RecursionError)):
        if path.stat().st_size > MAX_YAML_BYTES:
            raise TvmsegError(
                f"{path} has over {MAX_YAML_BYTES:,} bytes; give a map's YAML, which is a few lines"
            )
        try:
            # map_server takes a tab after a key or a value, and PyYAML does not.
            return yaml.safe_load(path.read_text("utf-8-sig").expandtabs())
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ValueError(f"line {line}: {error.problem}") from error
