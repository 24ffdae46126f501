"""Labelled maps: `images/NAME.yaml` goes with `labels/NAME.png` or `masks/NAME.png`."""

from pathlib import Path

from tvmseg.data.readers.ros_map_yaml import (
    IMAGE_SUFFIXES,
    image_of,
    is_meant_as_map,
    is_yaml,
    read_description,
)
from tvmseg.data.readers.sources import is_listed
from tvmseg.errors import TvmsegError

MAPS, LABEL_FOLDERS = "images", ("labels", "masks")
LABEL_SUFFIXES = (".png", ".pgm", ".bmp", ".tif", ".tiff")


def labelled_maps(folder: Path) -> list[Path] | None:
    """The YAML files of a folder in this layout."""
    label_folders = [folder / name for name in LABEL_FOLDERS if (folder / name).is_dir()]
    if not label_folders or not (folder / MAPS).is_dir():
        return None
    maps = [path for path in _entries(folder / MAPS) if is_yaml(path) and is_meant_as_map(path)]
    if not maps:
        return None
    used = set()
    for path in maps:
        if (label := label_of(path)) is None:
            wanted = label_folders[0] / f"{path.stem}.png"
            raise TvmsegError(f"{path} has no labels; add {wanted}, or move the map away")
        used |= {label.resolve(), image_of(path, read_description(path)).resolve()}
    for entry in (entry for each in (folder / MAPS, *label_folders) for entry in _entries(each)):
        if entry.is_dir() and any(is_listed(f) and f.is_file() for f in entry.rglob("*")):
            raise TvmsegError(
                f"{entry} is a folder among labelled maps; move its files up, or away"
            )
        if entry.suffix.lower() in IMAGE_SUFFIXES and entry.resolve() not in used:
            wanted = folder / MAPS / f"{entry.stem}.yaml"
            raise TvmsegError(f"{entry} belongs to no map; add {wanted}, or move the image away")
    return maps


def label_of(path: Path) -> Path | None:
    if path.parent.name != MAPS:
        return None
    candidates = (
        path.parent.parent / folder / f"{path.stem}{spelling}"
        for folder in LABEL_FOLDERS
        for suffix in LABEL_SUFFIXES
        for spelling in (suffix, suffix.upper())
    )
    found = [file for file in candidates if file.is_file()]
    # Where the disk ignores case, both spellings are one file.
    if rivals := [file for file in found if not file.samefile(found[0])]:
        raise TvmsegError(f"{found[0]} and {rivals[0]} both label {path}; remove one")
    return found[0] if found else None


def _entries(folder: Path) -> list[Path]:
    return sorted(filter(is_listed, folder.iterdir()))
