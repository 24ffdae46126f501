"""The cores that the installed QEMU has, and what the probe finds on them."""

import difflib
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from tvmseg.errors import TvmsegError
from tvmseg.probing.findings import Findings
from tvmseg.probing.running import run_here
from tvmseg.target import Emulator, Target

PROGRAMS = {"aarch64": "qemu-aarch64", "armv7": "qemu-arm", "x86_64": "qemu-x86_64"}
"""In the order in which a name is looked for."""
FULLEST = "max"
WITHOUT_LINUX = "cortex-m", "cortex-r"


def probe_emulated(cpu: str | None, folder: Path) -> Findings:
    """The architecture is that of the first QEMU to list `cpu`."""
    if cpu is None:
        raise TvmsegError("`qemu` alone names no core; add one, as in qemu:cortex-a35")
    known: dict[str, str] = {}
    for architecture in PROGRAMS:
        known |= {name.lower(): name for name in _cpus(architecture)}
        if cpu.lower() in known:
            return _probe(architecture, known[cpu.lower()], folder)
    if not known:
        raise TvmsegError("there is no QEMU; install it with `sudo apt-get install qemu-user`")
    near = difflib.get_close_matches(cpu.lower(), known, n=1)
    hint = f"did you mean {known[near[0]]!r}? " if near else ""
    raise TvmsegError(
        f"the installed QEMU has no Linux core {cpu!r}; {hint}`-cpu help` after "
        f"{', '.join(PROGRAMS.values())} lists them"
    )


def emulator_for(target: Target, folder: Path) -> Emulator | None:
    """The target's own core, or else QEMU's fullest, provided that it has all the flags."""
    known = _cpus(target.architecture)
    for cpu in filter(known.__contains__, (target.cpu, FULLEST)):
        # The probe does not ask for what every AArch64 processor has.
        if _probe(target.architecture, cpu, folder).flags >= set(target.cpu_flags) - {"asimd"}:
            return Emulator(program=PROGRAMS[target.architecture], cpu=cpu)
    return None


def _probe(architecture: str, cpu: str, folder: Path) -> Findings:
    emulator = PROGRAMS[architecture], "-cpu", cpu
    return replace(run_here(architecture, folder, f"qemu:{cpu}", emulator), emulated_cpu=cpu)


def _cpus(architecture: str) -> list[str]:
    if not (program := shutil.which(PROGRAMS[architecture])):
        return []
    listing = subprocess.run([program, "-cpu", "help"], capture_output=True, text=True).stdout
    # After a blank line come x86's flags.
    names = re.findall(r"^(?:x86)? +([\w.+-]+)", listing.partition("\n\n")[0], re.MULTILINE)
    return [name for name in names if not name.startswith(WITHOUT_LINUX)]
