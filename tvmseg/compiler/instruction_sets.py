"""The optional instructions that LLVM may put in a kernel, and how C finds out if they exist."""

from dataclasses import dataclass

from tvmseg.compiler.machine import Machine
from tvmseg.target import Target


@dataclass(frozen=True)
class Need:
    flag: str
    """As /proc/cpuinfo spells it."""
    feature: str
    """As LLVM does."""
    is_present: str
    """A C expression, with templates/processor.h."""

    @property
    def name(self) -> str:
        return self.flag if self.flag == self.feature else f"{self.flag} ({self.feature})"


def _cpuid(where: str, registers: str, **flags: str) -> list[Need]:
    """Each flag is given the name of its bit in cpuid.h and, if it differs, LLVM's name."""
    needs = []
    for flag, names in flags.items():
        bit, _, feature = names.partition(" ")
        test = f"cpuid({where}) & bit_{bit} && system_saves({registers})"
        needs.append(Need(flag, feature or bit.lower(), test))
    return needs


def _hwcap(word: str, **features: str) -> list[Need]:
    return [
        Need(flag, feature, f"getauxval(AT_{word}) & {word}_{flag.upper().replace('PV', 'Pv')}")
        for flag, feature in features.items()
    ]


# Atomics and cryptography are left out, since no kernel has them.
NEEDS = {
    "x86_64": [
        *_cpuid("1, 0, ECX", "GENERAL", pni="SSE3", ssse3="SSSE3", popcnt="POPCNT", movbe="MOVBE"),
        *_cpuid("1, 0, ECX", "GENERAL", sse4_1="SSE41 sse4.1", sse4_2="SSE42 sse4.2"),
        *_cpuid("1, 0, ECX", "YMM", avx="AVX", fma="FMA", f16c="F16C"),
        *_cpuid("7, 0, EBX", "GENERAL", bmi1="BMI", bmi2="BMI2"),
        *_cpuid("7, 0, EBX", "YMM", avx2="AVX2"),
        *_cpuid("7, 0, EBX", "ZMM", avx512f="AVX512F", avx512dq="AVX512DQ", avx512cd="AVX512CD"),
        *_cpuid("7, 0, EBX", "ZMM", avx512bw="AVX512BW", avx512vl="AVX512VL"),
        *_cpuid("7, 0, EBX", "ZMM", avx512ifma="AVX512IFMA"),
        *_cpuid("7, 0, ECX", "GENERAL", gfni="GFNI"),
        *_cpuid("7, 0, ECX", "ZMM", avx512vbmi="AVX512VBMI", avx512_vbmi2="AVX512VBMI2"),
        *_cpuid("7, 0, ECX", "ZMM", avx512_vnni="AVX512VNNI", avx512_bitalg="AVX512BITALG"),
        *_cpuid("7, 0, ECX", "ZMM", avx512_vpopcntdq="AVX512VPOPCNTDQ"),
        *_cpuid("7, 0, EDX", "ZMM", avx512_fp16="AVX512FP16"),
        *_cpuid("7, 1, EAX", "YMM", avx_vnni="AVXVNNI"),
        *_cpuid("7, 1, EAX", "ZMM", avx512_bf16="AVX512BF16"),
        *_cpuid("0x80000001, 0, ECX", "GENERAL", abm="LZCNT", sse4a="SSE4a", tbm="TBM"),
        *_cpuid("0x80000001, 0, ECX", "YMM", fma4="FMA4", xop="XOP"),
    ],
    "aarch64": [
        *_hwcap("HWCAP", asimddp="dotprod", asimdhp="fullfp16", asimdrdm="rdm"),
        *_hwcap("HWCAP", asimdfhm="fp16fml", fcma="complxnum", sha3="sha3", sve="sve"),
        *_hwcap("HWCAP2", sve2="sve2", i8mm="i8mm", bf16="bf16", frint="fptoint"),
        *_hwcap("HWCAP2", cssc="cssc", mops="mops"),
    ],
    "armv7": [
        *_hwcap("HWCAP", neon="neon", vfpv4="vfp4", idiva="hwdiv-arm"),
        *_hwcap("HWCAP", asimddp="dotprod", asimdhp="fullfp16"),
        # Linux has no flag for ARMv8's floating point, but only ARMv8 has this one.
        *_hwcap("HWCAP2", crc32="fp-armv8"),
    ],
}


def needs_of(machine: Machine) -> list[Need]:
    """LLVM is asked, since a target file's `cpu_flags` may be incomplete."""
    return [
        need
        for need in NEEDS.get(machine.target.architecture, ())
        if need.feature in machine.backend.features or need.flag in machine.target.cpu_flags
    ]


def with_all_flags(machine: Machine) -> Target:
    """The target, with every flag that its code needs."""
    flags = [*machine.target.cpu_flags, *(need.flag for need in needs_of(machine))]
    return machine.target.model_copy(update={"cpu_flags": tuple(dict.fromkeys(flags))})
