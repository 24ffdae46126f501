"""The layout of pairs: `images/` beside `labels/` or `masks/`, with subfolders that mirror."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tvmseg.data.readers.image_files.picture import PictureFile
from tvmseg.data.readers.listing import Listing, folders_below, listing
from tvmseg.data.readers.pair_names import Matches, image_files, match
from tvmseg.data.readers.ros_map_yaml import is_meant_as_map, is_yaml
from tvmseg.errors import TvmsegError

IMAGE_FOLDERS = {"images": "", "imagestr": "tr", "imagests": "ts", "imagesval": "val"}
"""And the ending that the name of their labels' folder shares."""
LABEL_FOLDERS = "labels", "masks"
SPLIT_FOLDER = re.compile(
    r"(train(ing|val)?|val(id|idation)?|test(ing)?|dev|eval(uation)?|hold_?out)"
    r"([-_ ]?(set|data|images|20\d\d))?|fold[-_ ]?\d+",
    re.IGNORECASE,
)
UNREAD_FORMATS = (
    *(".gif", ".webp", ".pgm", ".ppm", ".jp2", ".exr", ".heic"),
    *(".dcm", ".nrrd", ".mha", ".mhd", ".h5", ".npz"),
)
FEW_PICTURES = 8


@dataclass(frozen=True)
class LabelledFolder:
    """`images/`, or a folder below it."""

    images: Path
    labels: Path
    """It need not exist."""
    is_sequence: bool

    def label(self, image: Path) -> Path:
        return self._matches().label(image, self.labels)

    def checked_images(self) -> list[Path]:
        """All of them, unless that would leave a label or a file of another format unread."""
        here = listing(self.images)
        images = image_files(here)
        matches = self._matches()
        unread = (file for file in here.files if file.suffix.lower() in UNREAD_FORMATS)
        if (images or matches.images_of) and (file := next(unread, None)):
            raise TvmsegError(f"{file} is of a format that pairs cannot have; see docs/images.md")
        spare = [label for label, owners in matches.images_of.items() if not owners]
        if self.labels.is_dir():
            spare += (
                label
                for name, (unmirrored, *_) in listing(self.labels).folders.items()
                if name not in here.folders
                for folder in folders_below(unmirrored)
                for label in image_files(listing(folder))
            )
        if spare:
            raise TvmsegError(
                f"{spare[0]} has no image in {self.images}; add one of the same name, in "
                "subfolders that mirror the labels', or remove the label"
            )
        return images

    def _matches(self) -> Matches:
        if not self.labels.is_dir():
            return Matches({}, {})
        return match(listing(self.images), listing(self.labels))


def labelled_folder(folder: Path) -> LabelledFolder | None:
    """None unless it is, or lies in, a folder of images with one of labels beside it."""
    below = folder.parts
    for depth in reversed(range(len(below))):
        if below[depth].casefold() in IMAGE_FOLDERS:
            top = Path(*below[: depth + 1])
            if beside := _label_folders(top):
                return _mirror(top, beside, below[depth + 1 :])
    return None


def paired_images(folder: Path) -> list[Path] | None:
    """The labelled images in a data set's root or in a folder of its images."""
    if not _is_root(folder) and not labelled_folder(folder):
        return None
    labelled = filter(None, map(labelled_folder, folders_below(folder)))
    return [image for each in labelled for image in each.checked_images()] or None


def is_illustration(file: Path) -> bool:
    """Whether it is a picture, such as a plot, that lies among data of another kind."""
    if file.suffix.lower() not in PictureFile.SUFFIXES:
        return False
    pictures, arrays = listing(file.parent).count(*PictureFile.SUFFIXES), 0
    # Each picture asks, so only a few may search the subfolders.
    for folder in folders_below(file.parent) if pictures <= FEW_PICTURES else [file.parent]:
        arrays += listing(folder).count(".npy")
        if arrays >= pictures or listing(folder).count(".npz") or _is_root(folder):
            return True
    return False


def _is_root(folder: Path) -> bool:
    folders = listing(folder).folders
    tops = (top for name in IMAGE_FOLDERS for top in folders.get(name, ()))
    return any(map(labelled_folder, tops))


def _label_folders(images: Path) -> list[Path]:
    ending, beside = IMAGE_FOLDERS[images.name.casefold()], listing(images.parent).folders
    return [folder for name in LABEL_FOLDERS for folder in beside.get(name + ending, ())]


@lru_cache(maxsize=32)
def _holds_maps(contents: Listing) -> bool:
    return any(is_yaml(file) and is_meant_as_map(file) for file in contents.files)


def _mirror(images: Path, beside: list[Path], below: tuple[str, ...]) -> LabelledFolder | None:
    folders = [images.joinpath(*below[:depth]) for depth in range(len(below) + 1)]
    if any(_holds_maps(listing(folder)) for folder in folders):
        return None
    labels, *others = beside
    if others:
        raise TvmsegError(f"both {labels} and {others[0]} lie beside {images}; rename one")
    for name in below:
        namesakes = listing(labels).folders.get(name.casefold(), []) if labels.is_dir() else []
        labels = namesakes[0] if len(namesakes) == 1 else labels / name
    return LabelledFolder(folders[-1], labels, not all(map(SPLIT_FOLDER.fullmatch, below)))
