"""TIFF pictures and volumes.

tifffile knows every number type and how pages form a volume, but has no LZW, JPEG or fax codec
without a further package. Pillow has those, so it decodes the pages that are compressed so.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np

from tvmseg.data.readers.image_files.image_file import ImageFile, PathFor, decoding
from tvmseg.data.readers.image_files.pixels import Pixels
from tvmseg.data.readers.reader import extra
from tvmseg.errors import TvmsegError

COLOUR_SPACES = "MINISWHITE", "MINISBLACK", "RGB", "PALETTE"
FLOAT_PREDICTOR = 3
PILLOW_TYPES = {
    "<": ("bool", "uint8", "uint16", "int16", "int32", "float32"),
    ">": ("bool", "uint8", "uint16"),
}
"""By byte order, those that it decodes rightly."""


class TiffFile(ImageFile):
    SUFFIXES = ".tif", ".tiff"

    @classmethod
    def open(cls, path: Path) -> Self:
        with _opened(path) as stacks:
            first, page = stacks[0], stacks[0].keyframe
            if page.photometric.name not in COLOUR_SPACES and not _is_jpeg(page):
                raise TvmsegError(f"{path} is in {page.photometric.name} colours; save it as RGB")
            if _needs_pillow(path, page) and not _suits_pillow(page):
                raise TvmsegError(
                    f"{path} holds {page.dtype} under {page.compression.name} compression in a way "
                    "that cannot be decoded; save it uncompressed, or with plain Deflate"
                )
            shape = [side for axis, side in enumerate(first.shape) if axis != _colour_axis(first)]
            has_deep_colour = page.samplesperpixel > 1 and page.dtype.itemsize > 1
            is_cut = has_deep_colour and _needs_pillow(path, page)
            pages = [len(stacks)] if len(stacks) > 1 else []
            return cls(path, (*pages, *shape), not _is_jpeg(page) and not is_cut)

    def intensities(self) -> np.ndarray:
        return self._pixels().grey()

    def classes(self) -> np.ndarray:
        return self._pixels().classes()

    def write_mask(self, mask: np.ndarray, path_for: PathFor) -> Path:
        with _opened(self.path) as stacks:
            page = stacks[0].keyframe
            scale = {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
        path, values = path_for(self.path.suffix.lower()), mask * np.uint8(255)
        _tifffile(path).imwrite(path, values, photometric="minisblack", compression="zlib", **scale)
        return path

    def _pixels(self) -> Pixels:
        with _opened(self.path) as stacks:
            page = stacks[0].keyframe
            if _needs_pillow(self.path, page):
                channels = np.stack([*_pillow_pages(self.path, stacks)])
            else:
                channels = np.stack([*map(_channels, stacks)])
            palette = page.colormap.T if page.photometric.name == "PALETTE" else None
            return Pixels(channels.reshape(*self.shape, -1), palette)


@contextmanager
def _opened(path: Path) -> Iterator[list[Any]]:
    """The file's series of pages, without thumbnails. Several are the slices of one volume."""
    tifffile = _tifffile(path)
    with decoding(path, "a TIFF file", "tifffile") as log, tifffile.TiffFile(path) as file:
        stacks = [each for each in file.series if not each.keyframe.is_reduced]
        # Where the chain of pages breaks, tifffile logs it and carries on with fewer.
        if errors := [record for record in log if record.levelno >= logging.ERROR]:
            raise ValueError(errors[0].getMessage())
        if len({(each.shape, each.dtype) for each in stacks}) != 1:
            raise TvmsegError(f"{path} has no pages, or unlike ones; save one image to a file")
        yield stacks


def _colour_axis(stack: Any) -> int | None:
    page = stack.keyframe
    has_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
    is_colour = page.photometric.name in ("RGB", "YCBCR")
    return stack.axes.index("S") if is_colour or has_alpha else None


def _channels(stack: Any) -> np.ndarray:
    values, axis = stack.asarray(maxworkers=1), _colour_axis(stack)
    return values if axis is None else np.moveaxis(values, axis, -1)


def _is_jpeg(page: Any) -> bool:
    return "JPEG" in page.compression.name


def _needs_pillow(path: Path, page: Any) -> bool:
    has_codec = page.compression in _tifffile(path).TIFF.DECOMPRESSORS
    return not has_codec or page.predictor == FLOAT_PREDICTOR


def _suits_pillow(page: Any) -> bool:
    is_as_stored = page.tags.valueof("Orientation", 1) == 1  # Pillow would turn it.
    return is_as_stored and page.dtype.name in PILLOW_TYPES[page.parent.byteorder]


def _pillow_pages(path: Path, stacks: list[Any]) -> Iterator[np.ndarray]:
    from PIL.TiffImagePlugin import TiffImageFile

    with decoding(path, "a TIFF file", TiffImageFile.__module__), TiffImageFile(path) as picture:
        for page in (page for stack in stacks for page in stack.pages):
            ends = np.add(page.dataoffsets, page.databytecounts)
            if ends.max() > page.parent.filehandle.size:  # libtiff would print this itself.
                raise EOFError("it is cut short")
            picture.seek(page.index)
            values, like = np.asarray(picture), page.keyframe
            is_inverted = like.photometric.name == "MINISWHITE" and like.bitspersample <= 8
            yield (~values if is_inverted else values).astype(like.dtype, copy=False)


def _tifffile(path: Path) -> ModuleType:
    return extra("tifffile", "formats", path)
