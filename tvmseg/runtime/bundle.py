"""A bundle's folder: opened only when whole, and written without harm to other files."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tvmseg.errors import TvmsegError, first_line
from tvmseg.files import check_folder, locked, move_files, staging_folder
from tvmseg.preprocessing import Preprocessing
from tvmseg.runtime.interface import Interface, TensorSpec

if TYPE_CHECKING:
    from tvmseg.runtime.build_log import BuildLog
    from tvmseg.runtime.manifest import Manifest

FORMAT = 1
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
    fields: dict[str, Any] = field(repr=False, hash=False)
    """The manifest as stored. `load` reads these, since pydantic would double its time."""

    @staticmethod
    def open(folder: "str | Path | Bundle") -> "Bundle":
        bundle = Bundle(Path(folder), _read_manifest(Path(folder)))
        for name in CONTENTS:
            path = bundle.folder / name
            bundle._check(name, _checksum(path) if path.is_file() else None)
        return bundle

    def __fspath__(self) -> str:
        return str(self.folder)

    @cached_property
    def manifest(self) -> "Manifest":
        from tvmseg.runtime.manifest import Manifest

        return Manifest.model_validate(self.fields)

    @cached_property
    def build_log(self) -> "BuildLog":
        from tvmseg.runtime.build_log import BuildLog

        return BuildLog.model_validate_json(self.read(BUILD_LOG))

    @cached_property
    def interface(self) -> Interface:
        def spec(tensor: dict[str, Any]) -> TensorSpec:
            return TensorSpec(tensor["name"], tuple(tensor["shape"]), tensor["dtype"])

        source, outputs, scores = (self.fields[key] for key in ("inputs", "outputs", "scores"))
        main = self.fields.get("main_output", 0)
        return Interface.of(
            spec(source[0]),
            map(spec, outputs),
            scores and spec(scores),
            main,
            encoding=self.fields.get("input_encoding", "float32"),
            batch=self.fields.get("batch", 1),
        )

    @cached_property
    def preprocessing(self) -> Preprocessing | None:
        fields = self.fields.get("preprocessing")
        return fields and Preprocessing(**fields | {"shape": tuple(fields["shape"])})

    def read(self, name: str) -> bytes:
        """One of the CONTENTS, checked again: another compile may have replaced it."""
        content = (self.folder / name).read_bytes()
        self._check(name, hashlib.sha256(content).hexdigest())
        return content

    def _check(self, name: str, checksum: str | None) -> None:
        if checksum != self.fields["sha256"][name]:
            raise TvmsegError(
                f"{self.folder / name} is missing or has changed; copy or compile the bundle again"
            )


@contextmanager
def new_bundle(out: Path) -> Iterator[Path]:
    """Yield a folder to build and `seal` a bundle in; on success its files move to `out`."""
    check_destination(out)
    with staging_folder(out) as staging:
        yield staging
        out.mkdir(parents=True, exist_ok=True)
        with locked(out):
            check_destination(out)
            # The manifest goes last: until then, its checksums refuse the mixture.
            move_files([*CONTENTS, MANIFEST], staging, out)


def seal(folder: Path, manifest: "Manifest") -> None:
    fields = json.loads(manifest.model_dump_json())
    fields["sha256"] = {name: _checksum(folder / name) for name in CONTENTS}
    fields["sha256"][MANIFEST] = _own_checksum(fields)
    (folder / MANIFEST).write_text(json.dumps(fields, indent=2) + "\n")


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
        return is_complete and (folder / HEADER).read_bytes().startswith(b"/* Made by tvmseg")
    return True


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise TvmsegError(f"{folder} is not a bundle; give a folder made by `tvmseg compile`")
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        problem = first_line(error)
    else:
        match fields:
            case {"format": int(version)} if version > FORMAT:
                raise TvmsegError(f"{folder} has the newer bundle format {version}; upgrade tvmseg")
            case {"sha256": dict(checksums)} if checksums.get(MANIFEST) == _own_checksum(fields):
                return dict(fields)
        problem = "it does not match its checksum"
    raise TvmsegError(f"{path} is damaged ({problem}); copy or compile the bundle again")


def _own_checksum(fields: dict[str, Any]) -> str:
    """Of the manifest's values, so that their layout in the file may change."""
    others = {name: value for name, value in fields["sha256"].items() if name != MANIFEST}
    text = json.dumps(fields | {"sha256": others}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
