"""The files that hold an image or a label. A new format is one class, listed in `FORMATS`."""

from pathlib import Path

from tvmseg.data.checks import MAX_STORED_CELLS, check_shape
from tvmseg.data.readers.image_files.array import ArrayFile
from tvmseg.data.readers.image_files.image_file import ImageFile
from tvmseg.data.readers.image_files.nifti import NiftiFile
from tvmseg.data.readers.image_files.picture import PictureFile
from tvmseg.data.readers.image_files.tiff import TiffFile

FORMATS: dict[str, type[ImageFile]] = {
    suffix: kind
    for kind in (ArrayFile, NiftiFile, PictureFile, TiffFile)
    for suffix in kind.SUFFIXES
}
SUFFIXES = tuple(FORMATS)


def suffix_of(name: str) -> str:
    """In lower case. The name must end in one of SUFFIXES."""
    return next(filter(name.lower().endswith, SUFFIXES))


def image_file(path: Path) -> ImageFile:
    """Read and check the header."""
    file = FORMATS[suffix_of(path.name)].open(path)
    check_shape(file.shape, None, str(path), MAX_STORED_CELLS)
    return file
