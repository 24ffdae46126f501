"""Runs the probe on a device."""

import platform
from collections.abc import Sequence
from pathlib import Path

from tvmseg.errors import TvmsegError
from tvmseg.probing.findings import ARCHITECTURES, REPORT_BYTES, Findings, read_report
from tvmseg.probing.program import build_probe
from tvmseg.runtime.devices.address import Address
from tvmseg.runtime.devices.channel import Channel
from tvmseg.runtime.devices.protocol import READY
from tvmseg.runtime.devices.rpc import start_bridge
from tvmseg.runtime.devices.ssh import start_program

# By `uname -m`, and whether the system's programs are 32-bit.
SYSTEMS = {
    ("x86_64", False): "x86_64",
    ("aarch64", False): "aarch64",
    ("aarch64", True): "armv7",
    **{(name, bits): "armv7" for name in ("armv7l", "armv8l") for bits in (False, True)},
}


def probe_device(address: Address, folder: Path) -> Findings:
    place = address.name
    if address.kind == "local":
        return run_here(_architecture(platform.machine(), False, place), folder, place)

    def program(machine: str, is_32_bit: bool) -> bytes:
        return build_probe(_architecture(machine, is_32_bit, place), folder).read_bytes()

    if address.kind == "ssh":
        return _receive(start_program(address, program), place)
    size = sum(build_probe(each, folder).stat().st_size for each in ARCHITECTURES)
    channel = start_bridge(f"{__package__}.rpc_bridge", address, folder, size + REPORT_BYTES)
    return _receive(channel, place)


def run_here(architecture: str, folder: Path, place: str, emulator: Sequence[str] = ()) -> Findings:
    command = [*emulator, str(build_probe(architecture, folder))]
    channel = Channel(command, place, None, "choose a processor that runs Linux programs")
    channel.expect(READY)
    return _receive(channel, place, is_emulated=bool(emulator))


def _architecture(machine: str, is_32_bit: bool, place: str) -> str:
    if (machine, is_32_bit) not in SYSTEMS:
        raise TvmsegError(
            f"{place} is {'32-bit ' * is_32_bit}{machine[:40]!r}, for which tvmseg has no kernels; "
            "use x86-64, AArch64, or ARMv7 with NEON"
        )
    return SYSTEMS[machine, is_32_bit]


def _receive(channel: Channel, place: str, is_emulated: bool = False) -> Findings:
    report = bytes(channel.receive(REPORT_BYTES, REPORT_BYTES))
    channel.close()
    return read_report(report, place, is_emulated)
