"""`tvmseg probe`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import tvmseg
from tvmseg.cli import show
from tvmseg.cli.options import Json, app

if TYPE_CHECKING:
    from tvmseg.probing.probe import Probe

DEVICE_HELP = "ssh://USER@HOST, rpc://HOST:PORT, tracker://HOST:PORT/KEY, qemu:CPU or local."


@app.command()
def probe(
    out: Annotated[Path, Option(help="The target file to write, such as board.toml.")],
    device: Annotated[str, Option(help=DEVICE_HELP)] = "local",
    json: Json = False,
) -> None:
    """Write the target file of this machine, a board or an emulated core."""
    report = tvmseg.probe(device, out=out)
    show.as_json(report) if json else _show(report)


def _show(report: Probe) -> None:
    target = report.target
    print(f"{'Replaced' if report.replaced else 'Wrote'} {report.path}: {target.description}.")
    print(
        f"{target.cpu} on {target.triple}, with {target.vector_registers} vectors of "
        f"{target.vector_bytes} bytes and {target.l1_kib} KiB of L1."
    )
    print("Flags:", " ".join(target.cpu_flags) or "none")
    for note in report.notes:
        print(f"{note.key}: {note.text}")
    print(f"Use it with: tvmseg compile --target {shlex.quote(str(report.path))}")
