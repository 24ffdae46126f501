"""What real boards report, written out here as probe.c would send it."""

import pytest

from tvmseg import TvmsegError
from tvmseg.compiler.machine import Machine
from tvmseg.compiler.target_check import check_target
from tvmseg.probing.cores import CORES
from tvmseg.probing.description import describe
from tvmseg.probing.findings import CPU_FOLDER, read_report
from tvmseg.probing.target_file import write_target
from tvmseg.target import load_target

V8 = "fp asimd evtstrm crc32 cpuid"
V82 = "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc asimddp"
V9_WITHOUT_SVE = f"{V82} jscvt fcma sha3 asimdfhm flagm frint i8mm bf16 bti"
V8_32_BIT = "half thumb fastmult vfp edsp neon vfpv3 tls vfpv4 idiva idivt vfpd32 lpae crc32"
AVX2 = "fpu sse2 pni ssse3 fma sse4_1 sse4_2 movbe popcnt avx f16c abm bmi1 avx2 bmi2"
AVX512 = f"{AVX2} avx512f avx512dq avx512cd avx512bw avx512vl"


def arm_cpuinfo(features, parts, implementer=0x41, end=""):
    return (
        "".join(
            f"processor\t: {number}\nBogoMIPS\t: 108.00\nFeatures\t: {features}\n"
            f"CPU implementer\t: {implementer:#x}\nCPU architecture: 8\nCPU variant\t: 0x0\n"
            f"CPU part\t: {part:#05x}\nCPU revision\t: 3\n\n"
            for number, part in enumerate(parts)
        )
        + end
    )


def x86_cpuinfo(flags, count=2):
    return "".join(
        f"processor\t: {number}\nvendor_id\t: GenuineIntel\nmodel\t\t: 154\n"
        f"model name\t: Intel(R) Core(TM) i7\nflags\t\t: {flags}\nvmx flags\t: vnmi\n\n"
        for number in range(count)
    )


def sysfs(cpus, l1=None, l2=None, capacity=None, khz=None):
    files = {"cpu_capacity": capacity, "cpufreq/cpuinfo_max_freq": khz}
    caches = (1, "Data", l1), (1, "Instruction", l1 and 48), (2, "Unified", l2)
    for index, (level, kind, kib) in enumerate(caches):
        fields = {"level": level, "type": kind, "size": kib and f"{kib}K"}
        files |= {f"cache/index{index}/{name}": value for name, value in fields.items()}
    return {
        f"{CPU_FOLDER}{cpu}/{name}": f"{value}\n"
        for cpu in cpus
        for name, value in files.items()
        if value
    }


@pytest.fixture
def probed(tmp_path):
    """The target as it loads from its file, and that file's text."""

    def run(architecture, flags, cpuinfo, files=None, **fields):
        fields = {"architecture": architecture, "page_bytes": 4096} | fields | (files or {})
        fields |= {f"has {flag}": "yes" for flag in flags.split()} | {"/proc/cpuinfo": cpuinfo}
        report = "".join(f"{name}\0{text}\0" for name, text in fields.items()).encode()
        path = tmp_path / "board.toml"
        target, notes = describe(read_report(report + bytes(9), "the board"), path.stem)
        write_target(target, notes, path)
        assert load_target(path) == target
        check_target(Machine.of(target))
        return target, path.read_text()

    return run


def test_a_pi_3_is_the_built_in_a53_with_the_usual_caches(probed):
    end = "Hardware\t: BCM2835\nSerial\t\t: 00000000a1b2c3d4\nModel\t\t: Raspberry Pi 3 Model B\n"
    target, text = probed("aarch64", V8, arm_cpuinfo(V8, [0xD03] * 4, end=end))
    same = {"triple", "cpu", "features", "cpu_flags", "vector_registers", "l1_kib", "l2_kib"}
    assert target.model_dump(include=same) == load_target("arm").model_dump(include=same)
    assert target.description == "Raspberry Pi 3 Model B"
    assert "no L1 size; this is the usual one for cortex-a53.\nl1_kib = 32\n" in text


def test_a_pi_5_tells_its_caches_and_its_large_pages(probed):
    files = sysfs(range(4), 64, 512) | {
        "/proc/device-tree/model": "Raspberry Pi 5 Model B Rev 1.0 "
    }
    target, text = probed("aarch64", V82, arm_cpuinfo(V82, [0xD0B] * 4), files, page_bytes=16384)
    assert (target.cpu, target.l1_kib, target.l2_kib) == ("cortex-a76", 64, 512)
    assert (target.page_bytes, target.description) == (16384, "Raspberry Pi 5 Model B Rev 1.0")
    assert set(target.cpu_flags) == {"asimd", "asimddp", "asimdhp", "asimdrdm"}
    assert text.count("#") == 1


@pytest.mark.parametrize(
    ("architecture", "flags", "listed", "triple", "registers"),
    [
        ("aarch64", V8, V8, "aarch64-linux-gnu", 32),
        ("armv7", V8_32_BIT, V8_32_BIT, "armv7-linux-gnueabihf", 16),
        ("armv7", V8_32_BIT, V8, "armv7-linux-gnueabihf", 16),
    ],
    ids=["64-bit", "32-bit", "32-bit on a 64-bit kernel"],
)
def test_a_pi_4_follows_its_system(architecture, flags, listed, triple, registers, probed):
    target, _ = probed(architecture, flags, arm_cpuinfo(listed, [0xD08] * 4))
    assert (target.cpu, target.triple, target.vector_registers) == ("cortex-a72", triple, registers)
    assert target.features == ("+neon",)
    assert set(target.cpu_flags) <= set(flags.split())


def test_a_32_bit_kernel_that_hides_the_dot_product_does_not_get_it(probed):
    target, text = probed("armv7", V8_32_BIT, arm_cpuinfo(V8_32_BIT, [0xD0B] * 4))
    assert target.features == ("+neon", "-dotprod", "-fullfp16")
    assert "LLVM assumes dotprod, fullfp16, which the device does not offer" in text


@pytest.mark.parametrize(
    ("files", "l2_kib"),
    [(sysfs(range(4), 32, 128, 414) | sysfs(range(4, 8), 64, 256, 1024), 256), ({}, 512)],
)
def test_an_rk3588_is_described_by_its_big_cores(files, l2_kib, probed):
    target, text = probed("aarch64", V82, arm_cpuinfo(V82, [0xD05] * 4 + [0xD0B] * 4), files)
    assert (target.cpu, target.l1_kib, target.l2_kib) == ("cortex-a76", 64, l2_kib)
    assert "Of 4 × cortex-a55, 4 × cortex-a76, this is for the big core, cortex-a76." in text


@pytest.mark.parametrize(
    ("implementer", "part", "flags", "cpu", "has_dot"),
    [
        (0x41, 0xD07, V8, "cortex-a57", False),
        (0x4E, 0x004, f"{V8} fphp asimdhp", "carmel", False),
        (0x41, 0xD42, V82, "cortex-a78ae", True),
    ],
    ids=["Nano", "Xavier", "Orin"],
)
def test_a_jetson_gets_only_what_its_kernel_offers(implementer, part, flags, cpu, has_dot, probed):
    target, _ = probed("aarch64", flags, arm_cpuinfo(flags, [part] * 6, implementer))
    features = Machine.of(target).backend.features
    assert (target.cpu, "dotprod" in features, "rdm" in features) == (cpu, has_dot, has_dot)


def test_a_phone_gets_its_prime_core_without_the_sve_that_it_turns_off(probed):
    cpuinfo = arm_cpuinfo(V9_WITHOUT_SVE, [0xD46] * 3 + [0xD4D] * 2 + [0xD47] * 2 + [0xD4E])
    files = sysfs(range(3), khz=2016000) | sysfs(range(3, 7), khz=2803200)
    files |= sysfs([7], khz=3187200)
    target, _ = probed("aarch64", V9_WITHOUT_SVE, cpuinfo, files, android="yes")
    assert (target.cpu, target.triple) == ("cortex-x3", "aarch64-linux-android")
    assert {"+reserve-x18", "-sve", "-sve2"} <= set(target.features)
    assert (target.page_bytes, "sve" in target.cpu_flags) == (16384, False)


def test_an_old_kernel_names_one_part_for_all_its_processors(probed):
    cpuinfo = (
        "Processor\t: AArch64 Processor rev 4 (aarch64)\nprocessor\t: 0\nprocessor\t: 1\n"
        "Features\t: fp asimd\nCPU implementer\t: 0x51\nCPU part\t: 0x801\n\nHardware\t: SDM630\n"
    )
    target, _ = probed("aarch64", "", cpuinfo)
    assert (target.cpu, target.description) == ("cortex-a53", "SDM630")


@pytest.mark.parametrize(
    ("architecture", "flags", "part"), [("aarch64", V82, 0xFFF), ("armv7", "neon asimddp", 0xD4E)]
)
def test_a_core_that_llvm_lacks_is_generic_with_its_features(architecture, flags, part, probed):
    target, text = probed(architecture, flags, arm_cpuinfo(flags, [part]))
    assert (target.cpu, "+dotprod" in target.features) == ("generic", True)
    assert "No name is known" in text


def test_llvm_knows_every_core_and_its_features(probed):
    for (implementer, part), core in CORES.items():
        cpuinfo = arm_cpuinfo("", [part], implementer)
        names = {probed(each, "neon", cpuinfo)[0].cpu for each in ("aarch64", "armv7")}
        assert names - {"generic"} == {core.name}


@pytest.mark.parametrize(
    ("flags", "built_in"),
    [(AVX2, "x86"), (f"{AVX2} avx_vnni", "x86-vnni"), (f"{AVX512} avx512_vnni", "x86-avx512-vnni")],
)
def test_an_x86_gets_the_features_of_the_built_in_target(flags, built_in, probed):
    target, expected = probed("x86_64", flags, x86_cpuinfo(flags))[0], load_target(built_in)
    assert Machine.of(target).backend.features == Machine.of(expected).backend.features
    same = {"cpu", "vector_bytes", "vector_registers"}
    assert target.model_dump(include=same) == expected.model_dump(include=same)


def test_a_hybrid_x86_gets_its_fast_caches_and_nothing_that_its_kernel_hides(probed):
    files = sysfs([0], 32, 2048, khz=3500000) | sysfs([1], 48, 1280, khz=4700000)
    target, _ = probed("x86_64", AVX512, x86_cpuinfo(AVX2), files)
    assert (target.cpu, target.l1_kib, target.l2_kib) == ("x86-64-v3", 48, 1280)


def test_a_boards_text_stays_text(probed):
    files = sysfs([0], l1="9" * 5000, capacity="²")
    files["/proc/device-tree/model"] = 'Pi"\ncpu = "a64fx" */ \\ \x1b[2J' + "x" * 999
    target, text = probed("aarch64", V8, arm_cpuinfo(V8, [0xD08]), files)
    assert (target.cpu, target.l1_kib) == ("cortex-a72", 32)
    assert target.description == "Pi cpu a64fx 2J".ljust(80, "x")
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("architecture", "flags", "fields", "message"),
    [
        ("armv7", "vfp", {}, "has no NEON"),
        ("armv7", "neon", {"android": "yes"}, "Android on armv7"),
        ("aarch64", "", {"page_bytes": 8192}, "pages of 8,192 bytes"),
        ("aarch64", "", {"page_bytes": "many"}, "no usable report"),
        ("mips", "", {}, "no usable report"),
    ],
)
def test_a_board_that_cannot_be_served_is_named(architecture, flags, fields, message, probed):
    with pytest.raises(TvmsegError, match=message):
        probed(architecture, flags, "", **fields)
