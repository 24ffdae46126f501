"""A bundle's folder: opened only when whole, and written without harm to other files."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from tvmseg.errors import TvmsegError, first_line, first_problem
from tvmseg.files import check_folder, move_files, staging_folder
from tvmseg.runtime.manifest import FORMAT, Manifest

MANIFEST = "manifest.json"
LIBRARY = "model.so"
ARCHIVE = "libmodel.a"
HEADER = "model.h"
SOURCE = "source.onnx"
BUILD_LOG = "build.json"
CONTENTS = LIBRARY, ARCHIVE, HEADER, SOURCE, BUILD_LOG


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @staticmethod
    def open(folder: "str | Path | Bundle") -> "Bundle":
        if isinstance(folder, Bundle):
            return folder
        return Bundle(Path(folder), _read_manifest(Path(folder)))

    def __fspath__(self) -> str:
        return str(self.folder)

    def file(self, name: str) -> Path:
        """The path of one of the CONTENTS, once it is seen to be what was compiled."""
        path = self.folder / name
        if not path.is_file() or _checksum(path) != self.manifest.sha256.get(name):
            raise TvmsegError(f"{path} is missing or has changed; copy or compile the bundle again")
        return path


@contextmanager
def new_bundle(out: Path) -> Iterator[Path]:
    """Yield a folder to build and `seal` a bundle in; on success its files move to `out`."""
    check_destination(out)
    with staging_folder(out) as staging:
        yield staging
        out.mkdir(parents=True, exist_ok=True)
        with _locked(out):
            check_destination(out)
            # The manifest goes last: until then, its checksums refuse the mixture.
            move_files([*CONTENTS, MANIFEST], staging, out)


def seal(folder: Path, manifest: Manifest) -> None:
    checksums = {name: _checksum(folder / name) for name in CONTENTS}
    text = manifest.model_copy(update={"sha256": checksums}).model_dump_json(indent=2)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")


def check_destination(out: Path) -> None:
    check_folder(out)
    clashes = [name for name in (*CONTENTS, MANIFEST) if os.path.lexists(out / name)]
    if clashes and not _is_ours(out):
        raise TvmsegError(
            f"{out} holds a {clashes[0]} but is not a bundle; move it, or choose another folder"
        )


def _is_ours(folder: Path) -> bool:
    """Whether it is a bundle, even one whose manifest is damaged."""
    try:
        _read_manifest(folder)
    except TvmsegError:
        is_complete = all((folder / name).is_file() for name in CONTENTS)
        return is_complete and b"TVMSEG_MODEL_H" in (folder / HEADER).read_bytes()
    return True


def _read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise TvmsegError(f"{folder} is not a bundle; give a folder made by `tvmseg compile`")
    try:
        fields = json.loads(path.read_bytes())
        version = fields.get("format") if isinstance(fields, dict) else None
        if not (isinstance(version, int) and version > FORMAT):
            return Manifest.model_validate(fields)
    except ValidationError as error:
        problem = first_problem(error)
    except (OSError, ValueError) as error:
        problem = first_line(error)
    else:
        raise TvmsegError(f"{folder} has the newer bundle format {version}; upgrade tvmseg")
    raise TvmsegError(f"{path} is damaged ({problem}); copy or compile the bundle again")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
