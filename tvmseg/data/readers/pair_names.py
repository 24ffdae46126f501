"""Which label belongs to which image, going by their names."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tvmseg.data.readers.image_files import SUFFIXES, suffix_of
from tvmseg.data.readers.listing import Listing
from tvmseg.errors import TvmsegError

IMAGE_ENDING = re.compile(r"(_0000|[-_.](image|img))$")
LABEL_ENDING = re.compile(r"[-_.](masks?|labels?|seg|segmentation|gt)$")
FURTHER_CHANNEL = re.compile(r"_000[1-9]$")


@dataclass(frozen=True)
class Matches:
    """Of one folder of images with one of labels. Faults are raised only when asked about."""

    labels_of: dict[str, list[Path]]
    """By the image's name."""
    images_of: dict[Path, list[Path]]

    def label(self, image: Path, folder: Path) -> Path:
        labels = self.labels_of.get(image.name)
        if not labels:
            hint = " (nnU-Net's further channels are not read)"
            raise TvmsegError(
                f"{image} has no label in {folder}; add one of the same name, or remove the image"
                + (hint if FURTHER_CHANNEL.search(_stem(image)) else "")
            )
        if len(labels) > 1:
            raise TvmsegError(f"{image} has two labels, {labels[0]} and {labels[1]}; remove one")
        if len(images := self.images_of[labels[0]]) > 1:
            raise TvmsegError(f"{labels[0]} fits both {images[0]} and {images[1]}; remove one")
        return labels[0]


def image_files(folder: Listing) -> list[Path]:
    return [file for file in folder.files if file.name.lower().endswith(SUFFIXES)]


@lru_cache(maxsize=8)
def match(images: Listing, labels: Listing) -> Matches:
    """A label goes to the image whose name needs the fewest endings taken off."""
    whole, bare, labels_of = (defaultdict[str, list[Path]](list) for _ in range(3))
    for image in image_files(images):
        whole[stem := _stem(image)].append(image)
        bare[IMAGE_ENDING.sub("", stem)].append(image)
    images_of = {}
    for label in image_files(labels):
        stems = (stem := _stem(label)), LABEL_ENDING.sub("", stem)
        owners = (names[each] for names in (whole, bare) for each in stems if each in names)
        images_of[label] = next(owners, [])
        for image in images_of[label]:
            labels_of[image.name].append(label)
    return Matches(dict(labels_of), images_of)


def _stem(file: Path) -> str:
    return file.name[: -len(suffix_of(file.name))].casefold()
