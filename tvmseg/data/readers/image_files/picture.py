"""PNG, JPEG and BMP pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np

from tvmseg.data.readers.image_files.image_file import ImageFile, PathFor, decoding
from tvmseg.data.readers.image_files.pixels import Pixels
from tvmseg.errors import TvmsegError

PLUGINS = {".png": "Png", ".jpg": "Jpeg", ".jpeg": "Jpeg", ".bmp": "Bmp"}
EXIF_ORIENTATION, ON_ITS_SIDE = 274, (5, 6, 7, 8)
CUT_TO_8_BITS = "RGB;16B", "RGBA;16B", "LA;16B"
"""Pillow keeps only the high byte of these."""


class PictureFile(ImageFile):
    SUFFIXES = tuple(PLUGINS)

    @classmethod
    def open(cls, path: Path) -> Self:
        with _opened(path) as picture:
            if getattr(picture, "is_animated", False):
                raise TvmsegError(f"{path} is an animation; save each frame as a file")
            is_jpeg, (width, height) = picture.format == "JPEG", picture.size
            if is_jpeg and picture.getexif().get(EXIF_ORIENTATION) in ON_ITS_SIDE:
                width, height = height, width
            is_exact = not is_jpeg and picture.tile[0][3] not in CUT_TO_8_BITS
            return cls(path, (height, width), is_exact)

    def intensities(self) -> np.ndarray:
        return self._pixels().grey()

    def classes(self) -> np.ndarray:
        return self._pixels().classes()

    def write_mask(self, mask: np.ndarray, path_for: PathFor) -> Path:
        from PIL import Image

        Image.fromarray(mask * np.uint8(255)).save(path := path_for(".png"))
        return path

    def _pixels(self) -> Pixels:
        from PIL import ImageOps

        with _opened(self.path) as picture:
            if picture.format == "JPEG":
                # Cameras store a photograph as the sensor lay, but it is labelled upright.
                ImageOps.exif_transpose(picture, in_place=True)
            channels = np.atleast_3d(picture.convert("RGB") if picture.mode == "CMYK" else picture)
            if picture.mode != "P":
                return Pixels(channels)
            palette = np.zeros((256, 3), np.uint8)
            colours = picture.getpalette()
            palette.flat[: len(colours)] = colours
            return Pixels(channels, palette)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """`Image.open` would guess the format, and has a limit on size that is below ours."""
    name = PLUGINS[path.suffix.lower()]
    kind = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    with decoding(path, f"a {name.upper()} picture", kind.__module__), kind(path) as picture:
        yield picture
