"""A map_server map: a YAML file and the image that it names. Its mask is such a map too."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from tvmseg.data.occupancy_map import OccupancyMap, cells_inside
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.ros_map_image import image_shape, read_labels, read_probabilities
from tvmseg.data.readers.ros_map_labels import label_of, labelled_maps
from tvmseg.data.readers.ros_map_yaml import (
    YAML_SUFFIXES,
    MapDescription,
    image_of,
    is_meant_as_map,
    is_yaml,
    read_description,
    write_description,
)
from tvmseg.data.recording import Frame, Part, Recording, Save, result_path
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing

OCCUPIED_GREY, FREE_GREY = np.uint8(0), np.uint8(254)
MASK_KEYS = {"mode": "trinary", "negate": False, "occupied_thresh": 0.65, "free_thresh": 0.196}


def open_map(source: Source, _: Preprocessing | None) -> Part:
    path = source.path
    if not is_yaml(path):
        raise _bare_image(path)
    description = read_description(path)
    image, label = image_of(path, description), label_of(path)
    shape = image_shape(image)
    if label and (found := image_shape(label)) != shape:
        raise TvmsegError(
            f"{label} has {found[1]}×{found[0]} pixels, but {image} has {shape[1]}×{shape[0]}; "
            "give labels of the map's size"
        )

    def read(_: Sequence[int]) -> Iterator[OccupancyMap]:
        truth = read_labels(label, shape) if label else None
        yield OccupancyMap(read_probabilities(image, description), description.resolution, truth)

    frame = Frame(source.name, str(path), shape, description.resolution)
    companions = (image, label) if label else (image,)
    return Part(path, "maps", OccupancyMap, [frame], read, companions, partial(_saver, description))


def _bare_image(path: Path) -> TvmsegError:
    if (beside := path.with_suffix(".yaml")).is_file():
        return TvmsegError(
            f"{path} is an image without a resolution; give {beside} instead, "
            "and see that its `image` key names this file"
        )
    return TvmsegError(
        f"{path} is a map's image without its YAML, so its resolution is unknown; "
        f"add {beside.name} beside it (docs/ros.md shows one), or leave it out"
    )


def _companions(path: Path) -> list[Path]:
    if not is_yaml(path):
        return []
    return [image_of(path, read_description(path))]


@contextmanager
def _saver(original: MapDescription, folder: Path) -> Iterator[Save]:
    def save(frame: Frame, _: Recording, mask: np.ndarray) -> Path:
        image, path = (result_path(folder, frame.name, f"mask.{end}") for end in ("pgm", "yaml"))
        Image.fromarray(np.where(cells_inside(mask, frame), OCCUPIED_GREY, FREE_GREY)).save(image)
        write_description(path, original.model_copy(update={"image": image.name} | MASK_KEYS))
        return path

    yield save


READER = Reader(
    (*YAML_SUFFIXES, ".pgm"),
    "a map_server map",
    open_map,
    layout=labelled_maps,
    companions=_companions,
    is_stray=lambda path: is_yaml(path) and not is_meant_as_map(path),
)
