"""The ARM cores that have a name in LLVM, by the numbers in their MIDR register.

The numbers are those of LLVM's TargetParser/Host.cpp, Linux's asm/cputype.h and lscpu.
"""

from dataclasses import dataclass

ARM, FUJITSU, HISILICON, NVIDIA, QUALCOMM, AMPERE = 0x41, 0x46, 0x48, 0x4E, 0x51, 0xC0


@dataclass(frozen=True)
class Core:
    name: str
    l1_kib: int
    """The usual size, since each chip's maker chooses. So is `l2_kib`."""
    l2_kib: int | None
    is_little: bool = False
    unrolls: str | None = None
    """The feature by which AArch64 LLVM takes the core to be in-order, and unrolls for it."""


GENERIC = Core("generic", 32, None)
CORES = {
    (ARM, 0xC05): Core("cortex-a5", 32, 256, is_little=True),
    (ARM, 0xC07): Core("cortex-a7", 32, 512, is_little=True),
    (ARM, 0xC08): Core("cortex-a8", 32, 256),
    (ARM, 0xC09): Core("cortex-a9", 32, 512),
    (ARM, 0xC0D): Core("cortex-a12", 32, 1024),
    (ARM, 0xC0E): Core("cortex-a17", 32, 1024),
    (ARM, 0xC0F): Core("cortex-a15", 32, 2048),
    (ARM, 0xD01): Core("cortex-a32", 32, 256, is_little=True),
    (ARM, 0xD02): Core("cortex-a34", 32, 256, is_little=True, unrolls="a35"),
    (ARM, 0xD04): Core("cortex-a35", 32, 256, is_little=True, unrolls="a35"),
    (ARM, 0xD03): Core("cortex-a53", 32, 512, is_little=True, unrolls="a53"),
    (ARM, 0xD05): Core("cortex-a55", 32, 128, is_little=True, unrolls="a55"),
    (ARM, 0xD46): Core("cortex-a510", 32, 128, is_little=True, unrolls="a510"),
    (ARM, 0xD80): Core("cortex-a520", 32, 128, is_little=True, unrolls="a520"),
    (ARM, 0xD07): Core("cortex-a57", 32, 2048),
    (ARM, 0xD08): Core("cortex-a72", 32, 1024),
    (ARM, 0xD09): Core("cortex-a73", 64, 1024),
    (ARM, 0xD0A): Core("cortex-a75", 64, 256),
    (ARM, 0xD0B): Core("cortex-a76", 64, 512),
    (ARM, 0xD0E): Core("cortex-a76ae", 64, 512),
    (ARM, 0xD0D): Core("cortex-a77", 64, 512),
    (ARM, 0xD41): Core("cortex-a78", 64, 512),
    (ARM, 0xD42): Core("cortex-a78ae", 64, 256),
    (ARM, 0xD4B): Core("cortex-a78c", 64, 512),
    (ARM, 0xD47): Core("cortex-a710", 64, 512),
    (ARM, 0xD4D): Core("cortex-a715", 64, 512),
    (ARM, 0xD81): Core("cortex-a720", 64, 512),
    (ARM, 0xD87): Core("cortex-a725", 64, 512),
    (ARM, 0xD44): Core("cortex-x1", 64, 1024),
    (ARM, 0xD4C): Core("cortex-x1c", 64, 1024),
    (ARM, 0xD48): Core("cortex-x2", 64, 1024),
    (ARM, 0xD4E): Core("cortex-x3", 64, 1024),
    (ARM, 0xD82): Core("cortex-x4", 64, 2048),
    (ARM, 0xD85): Core("cortex-x925", 64, 2048),
    (ARM, 0xD0C): Core("neoverse-n1", 64, 1024),
    (ARM, 0xD49): Core("neoverse-n2", 64, 1024),
    (ARM, 0xD8E): Core("neoverse-n3", 64, 1024),
    (ARM, 0xD40): Core("neoverse-v1", 64, 1024),
    (ARM, 0xD4F): Core("neoverse-v2", 64, 1024),
    (ARM, 0xD84): Core("neoverse-v3", 64, 2048),
    (ARM, 0xD83): Core("neoverse-v3ae", 64, 1024),
    (FUJITSU, 0x001): Core("a64fx", 64, 8192),
    (HISILICON, 0xD01): Core("tsv110", 64, 512),
    (NVIDIA, 0x004): Core("carmel", 64, 2048, unrolls="carmel"),
    (QUALCOMM, 0x06F): Core("krait", 16, 2048),
    (QUALCOMM, 0x201): Core("kryo", 24, 512, is_little=True),
    (QUALCOMM, 0x211): Core("kryo", 24, 512, is_little=True),
    (QUALCOMM, 0x205): Core("kryo", 24, 1024),
    (AMPERE, 0xAC3): Core("ampere1", 64, 2048),
    (AMPERE, 0xAC4): Core("ampere1a", 64, 2048),
}
# Kryo 2xx to 5xx, Gold and Silver, are ARM's cores under Qualcomm's numbers.
KRYO = {0x800: 0xD09, 0x801: 0xD03, 0x802: 0xD0A, 0x803: 0xD05, 0x804: 0xD0B, 0x805: 0xD05}
CORES |= {(QUALCOMM, part): CORES[ARM, original] for part, original in KRYO.items()}


def core_named(name: str) -> Core:
    return next((core for core in CORES.values() if core.name == name), GENERIC)
