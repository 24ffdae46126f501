"""Writes the target file of this machine, a board or an emulated core."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from tvmseg.compiler.machine import Machine
from tvmseg.compiler.target_check import check_target
from tvmseg.probing.description import Note, describe
from tvmseg.probing.emulators import PROGRAMS, emulator_for, probe_emulated
from tvmseg.probing.findings import Findings
from tvmseg.probing.running import probe_device
from tvmseg.probing.target_file import check_replaceable, write_target
from tvmseg.runtime.devices.address import parse_address
from tvmseg.target import Emulator, Target


@dataclass(frozen=True)
class Probe:
    path: Path
    device: str
    target: Target
    notes: list[Note]
    """What was chosen or assumed, and not read. The file has them as comments."""
    replaced: bool
    """Whether an earlier probe's file was there."""


def probe(device: str | None = None, *, out: str | Path) -> Probe:
    """Describe `device`, or this machine, in the target file `out`."""
    address, path = parse_address("local" if device is None else device), Path(out)
    check_replaceable(path)
    with tempfile.TemporaryDirectory(prefix="tvmseg-") as name:
        folder, is_emulated = Path(name), address.kind == "qemu"
        found = (
            probe_emulated(address.cpu, folder) if is_emulated else probe_device(address, folder)
        )
        target, notes = describe(found, path.stem)
        target = target.model_copy(update={"emulator": _emulator(found, target, notes, folder)})
    check_target(Machine.of(target))
    replaced = path.exists()
    write_target(target, notes, path)
    return Probe(path, address.name, target, notes, replaced)


def _emulator(found: Findings, target: Target, notes: list[Note], folder: Path) -> Emulator | None:
    if found.emulated_cpu:
        return Emulator(program=PROGRAMS[found.architecture], cpu=found.emulated_cpu)
    emulator = emulator_for(target, folder)
    if emulator is None:
        notes.append(Note("emulator", "No emulator: no installed QEMU has all of these flags."))
    elif emulator.cpu != target.cpu:
        notes.append(Note("emulator", f"QEMU's {emulator.cpu} stands in, with all of these flags."))
    return emulator
