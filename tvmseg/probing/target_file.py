"""Writes a target as TOML, with a digest by which a later probe knows whether it was edited."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tvmseg.errors import TvmsegError
from tvmseg.files import whole_file, writing
from tvmseg.probing.description import Note
from tvmseg.target import Target

HEADING = "# Written by `tvmseg probe`, which replaces it only while it is unedited ({}).\n"


def check_replaceable(path: Path) -> None:
    if path.suffix.lower() != ".toml":
        raise TvmsegError(f"{path} does not end with .toml; give a name such as board.toml")
    with writing(path):
        content = path.read_bytes() if path.is_file() else b""
    if content and content != _with_heading(content.partition(b"\n")[2]):
        raise TvmsegError(
            f"{path} was edited, or not written by a probe; delete it, or choose another name"
        )


def write_target(target: Target, notes: Sequence[Note], path: Path) -> None:
    fields = target.model_dump(exclude={"format", "name"}, exclude_none=True)
    body = "".join(f"{line}\n" for line in _lines(fields, notes))
    with writing(path), whole_file(path) as staged:
        staged.write_bytes(_with_heading(body.encode()))
        check_replaceable(path)


def _lines(fields: dict[str, Any], notes: Sequence[Note]) -> Iterator[str]:
    for key, value in (fields | {"emulator": fields.get("emulator")}).items():
        if key == "emulator":
            yield ""
        yield from (f"# {note.text}" for note in notes if note.key == key)
        if isinstance(value, dict):
            yield f"[{key}]"
            yield from (f"{name} = {json.dumps(each)}" for name, each in value.items())
        elif value is not None:
            yield f"{key} = {json.dumps(value)}"


def _with_heading(body: bytes) -> bytes:
    return HEADING.format(hashlib.sha256(body).hexdigest()[:12]).encode() + body
