"""The pixels of a map_server map, and of its labels."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from tvmseg.data.checks import binary_mask
from tvmseg.data.occupancy_map import MAX_MAP_CELLS, check_map_shape
from tvmseg.data.readers.reader import reading
from tvmseg.data.readers.ros_map_yaml import MapDescription
from tvmseg.encodings import BYTE_GRIDS, UNKNOWN
from tvmseg.errors import TvmsegError

FORMATS = ("PPM", "PNG", "BMP", "TIFF", "JPEG", "GIF")
UNKNOWN_GREY = 205
"""What map_saver writes for an unknown cell."""
ROS = BYTE_GRIDS["ros"]


def image_shape(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        return image.height, image.width


def read_probabilities(path: Path, description: MapDescription) -> np.ndarray:
    with _opened(path) as image:
        levels, white = _brightness(image, path)
        values = ROS.decode(_occupancy(np.arange(white + 1) / white, description))[levels]
        if image.has_transparency_data and description.mode != "raw":
            values[_alpha(image) < 255] = UNKNOWN
        return values


def read_labels(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    with _opened(path) as image:
        # A palette's indices are class numbers, whatever their colours.
        has_numbers = len(image.getbands()) == 1
        numbers = np.asarray(image) if has_numbers else _brightness(image, path)[0]
        inside = binary_mask(numbers, shape, str(path))
        return inside & (_alpha(image) > 0) if image.has_transparency_data else inside


def _occupancy(shades: np.ndarray, description: MapDescription) -> np.ndarray:
    """The message's byte for each shade, from 0 for black to 1 for white."""
    greys, unknown = np.rint(shades * 255), np.full(shades.shape, ROS.unknown)
    if description.mode == "raw":
        return np.where(greys <= ROS.full, greys, unknown)
    free, occupied = description.free_thresh, description.occupied_thresh
    # Rounded, so that a level which equals a threshold is not on either side by chance.
    darkness = np.round(shades if description.negate else 1 - shades, 12)
    is_free, between = darkness <= free, unknown
    if description.mode == "scale":
        between = np.rint((darkness - free) / (occupied - free or 1) * ROS.full)
    elif not description.negate:
        # Many saved maps have a free_thresh of 0.25, which would turn their unknown cells free.
        is_free &= greys != UNKNOWN_GREY
    return np.select([is_free, darkness >= occupied], [0, ROS.full], between)


def _brightness(image: Image.Image, path: Path) -> tuple[np.ndarray, int]:
    """Each pixel's level, and the level of white. Colours count alike, unlike in a photograph."""
    if image.mode == "L":
        return np.asarray(image), 255
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return np.asarray(image), 65535
    if image.mode in ("I", "F"):
        raise TvmsegError(f"{path} has 32-bit pixels; save it with 8 or 16 bits")
    return np.asarray(image.convert("RGBA"))[..., :3].sum(axis=-1, dtype=np.uint16), 3 * 255


def _alpha(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("RGBA").getchannel("A"))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with reading(path, "an image", (ValueError, SyntaxError, EOFError)), warnings.catch_warnings():
        # Our own limit lies between the size at which Pillow warns and that at which it refuses.
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            image = Image.open(path, formats=FORMATS)
        except Image.DecompressionBombError as error:
            raise TvmsegError(f"{path} has over {MAX_MAP_CELLS:,} cells; crop it") from error
        with image:
            check_map_shape((image.height, image.width), path)
            yield image
