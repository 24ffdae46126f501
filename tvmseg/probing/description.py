"""From what the probe found to a target, with the reason for each choice that is not a reading."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import tvm

from tvmseg.compiler.instruction_sets import NEEDS, with_all_flags
from tvmseg.compiler.machine import Machine
from tvmseg.errors import TvmsegError
from tvmseg.probing.cores import CORES, GENERIC, Core, core_named
from tvmseg.probing.findings import Cpu, Findings
from tvmseg.target import Target

TRIPLES = {
    "x86_64": "x86_64-linux-gnu",
    "aarch64": "aarch64-linux-gnu",
    "armv7": "armv7-linux-gnueabihf",
}
# Each by the flag that sets it apart. Whatever else of it is missing is then turned off.
X86_LEVELS = {"avx512bw": "x86-64-v4", "avx2": "x86-64-v3", "sse4_2": "x86-64-v2"}
PAGES = 4096, 16384, 65536
ANDROID_PAGE = 16384


@dataclass(frozen=True)
class Note:
    key: str
    """Of the target file."""
    text: str


def describe(found: Findings, name: str) -> tuple[Target, list[Note]]:
    _check(found)
    notes: list[Note] = []
    cpu = _fastest(found, notes)
    core = core_named(found.emulated_cpu) if found.emulated_cpu else CORES.get(cpu.part, GENERIC)
    fields = _x86(found, notes) if found.architecture == "x86_64" else _arm(found, core, notes)
    fields |= {"name": name, "description": found.title or _title(found)}
    fields |= _caches(found, cpu, core, notes) | {"page_bytes": _page(found, notes)}
    return _with_features(Target.model_validate(fields), found, notes), notes


def _check(found: Findings) -> None:
    if found.architecture == "armv7" and "neon" not in found.flags:
        raise TvmsegError("this ARM core has no NEON, which the kernels need; use another board")
    if found.is_android and found.architecture != "aarch64":
        raise TvmsegError(
            f"tvmseg does not compile for Android on {found.architecture}; use 64-bit ARM"
        )
    if found.page_bytes not in PAGES:
        raise TvmsegError(
            f"the device has pages of {found.page_bytes:,} bytes; use a kernel with 4, 16 or 64 KiB"
        )


def _title(found: Findings) -> str:
    return (
        f"QEMU's {found.emulated_cpu}" if found.emulated_cpu else f"A {found.architecture} device"
    )


def _fastest(found: Findings, notes: list[Note]) -> Cpu:
    def speed(cpu: Cpu) -> tuple[int, ...]:
        return cpu.capacity, not CORES.get(cpu.part, GENERIC).is_little, cpu.top_khz

    def label(cpu: Cpu) -> str:
        return CORES[cpu.part].name if cpu.part in CORES else "part {:#x}:{:#05x}".format(*cpu.part)

    fastest = max(found.cpus, key=speed, default=Cpu())
    if len(kinds := Counter(map(label, found.cpus))) > 1:
        listed = ", ".join(f"{count} × {kind}" for kind, count in kinds.items())
        notes.append(Note("cpu", f"Of {listed}, this is for the big core, {label(fastest)}."))
    elif len({cpu.l1_kib for cpu in found.cpus} - {0}) > 1:
        notes.append(Note("l1_kib", "The cores' caches differ; these are the fastest core's."))
    return fastest


def _x86(found: Findings, notes: list[Note]) -> dict[str, Any]:
    level = next((name for flag, name in X86_LEVELS.items() if flag in found.flags), "x86-64")
    is_wide = "avx512bw" in found.flags
    features = ["-prefer-256-bit"] * is_wide
    if found.flags & {"avx_vnni", "avx512_vnni"}:
        features.append("+fast-dpwssd")
        notes.append(Note("features", "Without fast-dpwssd, LLVM would split VNNI instructions."))
    return {
        "instruction_set": "avx",
        "triple": TRIPLES["x86_64"],
        "cpu": level,
        "features": features,
        "vector_bytes": 64 if is_wide else 32 if "avx" in found.flags else 16,
        "vector_registers": 32 if is_wide else 16,
    }


def _arm(found: Findings, core: Core, notes: list[Note]) -> dict[str, Any]:
    is_64_bit, triple = found.architecture == "aarch64", TRIPLES[found.architecture]
    known = tvm.target.codegen.llvm_get_cpu_archlist(
        tvm.target.Target({"kind": "llvm", "mtriple": triple})
    )
    if core is GENERIC or core.name not in known:
        core = GENERIC
        notes.append(
            Note("cpu", "No name is known for this core here, so only its features count.")
        )
    features = ["+neon"]
    if is_64_bit and core.unrolls:
        features.append(f"-{core.unrolls}")
        reason = "LLVM would unroll the tiles again for this core, and spill them"
        notes.append(Note("features", f"Without -{core.unrolls}, {reason}."))
    if found.is_android:
        features.append("+reserve-x18")
        notes.append(Note("features", "Android keeps x18 for its shadow call stack."))
    return {
        "instruction_set": "neon",
        "triple": "aarch64-linux-android" if found.is_android else triple,
        "cpu": core.name,
        "features": features,
        "cpu_flags": ["asimd"] * is_64_bit,
        "vector_bytes": 16,
        "vector_registers": 32 if is_64_bit else 16,
    }


def _caches(found: Findings, cpu: Cpu, core: Core, notes: list[Note]) -> dict[str, Any]:
    source = "An emulator has" if found.emulated_cpu else "The kernel tells"
    usual = "a common one" if core is GENERIC else f"the usual one for {core.name}"
    if not cpu.l1_kib:
        notes.append(Note("l1_kib", f"{source} no L1 size; this is {usual}."))
    if not cpu.l2_kib and core.l2_kib:
        notes.append(Note("l2_kib", f"{source} no L2 size; this is {usual}."))
    return {"l1_kib": cpu.l1_kib or core.l1_kib, "l2_kib": cpu.l2_kib or core.l2_kib}


def _page(found: Findings, notes: list[Note]) -> int:
    if found.emulated_cpu:
        notes.append(Note("page_bytes", "A board's kernel chooses the page size; this suits any."))
    if found.is_android and found.page_bytes < ANDROID_PAGE:
        notes.append(
            Note("page_bytes", "The device has 4 KiB pages; this suits newer Android too.")
        )
        return ANDROID_PAGE
    return found.page_bytes


def _with_features(target: Target, found: Findings, notes: list[Note]) -> Target:
    """Turn on what the device has, then turn off whatever LLVM assumes beyond that."""

    def machine(*changes: str) -> Machine:
        return Machine.of(target.model_copy(update={"features": (*target.features, *changes)}))

    has = {need.feature: need.flag in found.flags for need in NEEDS[target.architecture]}
    implied = machine().backend.features
    added = [f"+{feature}" for feature in has if has[feature] and feature not in implied]
    implied = machine(*added).backend.features
    lacking = [feature for feature in has if not has[feature] and feature in implied]
    if lacking:
        listed = ", ".join(lacking)
        notes.append(Note("features", f"LLVM assumes {listed}, which the device does not offer."))
    return with_all_flags(machine(*added, *(f"-{feature}" for feature in lacking)))
