"""Reads probe.c's report. A board may send anything, so only numbers and plain text get through."""

import re
from dataclasses import dataclass
from itertools import count

from tvmseg.errors import TvmsegError

REPORT_BYTES = 1 << 19
ARCHITECTURES = "aarch64", "armv7", "x86_64"
CPU_FOLDER = "/sys/devices/system/cpu/cpu"
LONGEST_TITLE = 80


@dataclass(frozen=True)
class Cpu:
    """One of those that Linux numbers. What its kernel does not tell is 0."""

    part: tuple[int, int] = (0, 0)
    """The implementer and the part number, from ARM's MIDR."""
    capacity: int = 0
    top_khz: int = 0
    l1_kib: int = 0
    l2_kib: int = 0


@dataclass(frozen=True)
class Findings:
    architecture: str
    flags: frozenset[str]
    """Those of `instruction_sets.NEEDS` that a program may use, on any of the cores."""
    page_bytes: int
    is_android: bool = False
    title: str = ""
    cpus: tuple[Cpu, ...] = ()
    emulated_cpu: str | None = None


def read_report(report: bytes, place: str, is_emulated: bool = False) -> Findings:
    texts = report.decode(errors="replace").rstrip("\0").split("\0")
    fields = dict(zip(texts[::2], texts[1::2], strict=False))
    architecture, page_bytes = fields.get("architecture"), _number(fields.get("page_bytes", ""))
    if architecture not in ARCHITECTURES or not page_bytes:
        raise TvmsegError(f"{place} sent no usable report; check that its /proc can be read")
    flags = {name.removeprefix("has ") for name in fields if name.startswith("has ")}
    if is_emulated:  # Its files and pages are this machine's, so take the largest page.
        return Findings(architecture, frozenset(flags), 4096 if architecture == "x86_64" else 65536)
    cpuinfo = fields.get("/proc/cpuinfo", "")
    split = (line.partition(":") for line in cpuinfo.splitlines())
    lines = [(name.strip(), value.strip()) for name, _, value in split]
    first = dict(reversed(lines))
    if architecture == "x86_64" and "flags" in first:
        # CPUID still shows what the kernel has turned off.
        flags &= set(first["flags"].split())
    names = [fields.get("/proc/device-tree/model")]
    names += map(first.get, ("Model", "Hardware", "model name"))
    return Findings(
        architecture,
        frozenset(flags),
        page_bytes,
        is_android="android" in fields,
        title=_plain(next(filter(None, names), "")),
        cpus=tuple(_cpu(number, part, fields) for number, part in _parts(lines).items()),
    )


def _parts(lines: list[tuple[str, str]]) -> dict[int, tuple[int, int]]:
    """An old kernel lists all its processors, and then one part for them all."""
    parts: dict[int, tuple[int, int]] = {}
    waiting, implementer = [], 0
    for name, value in lines:
        if name == "processor":
            waiting.append(_number(value))
        elif name == "CPU implementer":
            implementer = _number(value)
        elif name == "CPU part":
            parts |= dict.fromkeys(waiting or [0], (implementer, _number(value)))
            waiting = []
    return parts or dict.fromkeys(waiting, (0, 0))


def _cpu(number: int, part: tuple[int, int], fields: dict[str, str]) -> Cpu:
    def text(path: str) -> str:
        return fields.get(f"{CPU_FOLDER}{number}/{path}", "").strip()

    kib = {}
    for index in count():
        if not (level := _number(text(f"cache/index{index}/level"))):
            break
        if text(f"cache/index{index}/type") != "Instruction":
            kib[level] = _number(text(f"cache/index{index}/size").removesuffix("K"))
    speeds = _number(text("cpu_capacity")), _number(text("cpufreq/cpuinfo_max_freq"))
    return Cpu(part, *speeds, kib.get(1, 0), kib.get(2, 0))


def _number(text: str) -> int:
    return int(text, 0) if re.fullmatch(r"[1-9][0-9]{0,8}|0x[0-9a-fA-F]{1,4}", text) else 0


def _plain(text: str) -> str:
    """Nothing in the result means anything to TOML, to C or to a terminal."""
    return " ".join(re.findall(r"[A-Za-z0-9().,+@_-]+", text))[:LONGEST_TITLE]
