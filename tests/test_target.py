import pytest

import tvmseg
from tvmseg import TvmsegError
from tvmseg.target import BUILT_IN, load_target

ARM = (BUILT_IN / "arm.toml").read_text()


def test_the_built_in_targets_and_their_precisions():
    assert {target.name: target.precision for target in tvmseg.targets()} == {
        **dict.fromkeys(["x86", "x86-avx512", "android", "arm"], "f32"),
        **dict.fromkeys(["x86-vnni", "x86-avx512-vnni"], "f32"),
        **dict.fromkeys(["cortex-a7", "cortex-a72", "cortex-a76"], "f32"),
        **dict.fromkeys(["hexagon", "hexagon-v66", "hexagon-v73"], "int8"),
    }


def test_a_name_is_taken_as_people_type_it():
    assert load_target(" Cortex_A76 ").name == "cortex-a76"
    assert [load_target(name).name for name in ("cortex-a53", "hexagon-v68")] == ["arm", "hexagon"]


@pytest.mark.parametrize(
    ("typed", "meant"), [("hexgon", "hexagon"), ("arch64", "arm"), ("a76", "cortex-a76")]
)
def test_an_unknown_name_gets_the_near_one(typed, meant):
    with pytest.raises(TvmsegError, match=f"did you mean '{meant}'"):
        load_target(typed)


def test_a_file_saved_on_windows_is_the_same_target(tmp_path):
    (tmp_path / "arm.toml").write_text(ARM, encoding="utf-8-sig", newline="\r\n")
    assert load_target(tmp_path / "arm.toml") == load_target("arm")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("vector_bytes = 16", "vector_bytes = 17", "vector_bytes"),
        ("l1_kib", "l1_size", "l1_size"),
        ('"+neon"', '"neon"', "features"),
        ("cpu = ", "cpu ", "line 4"),
        ('"qemu-aarch64"', '"sh"', "emulator.program"),
        ('"neon"', '"sve"', "unknown instruction_set 'sve'"),
        ('gnu"\ncpu = "cortex-a53"', 'gnu"\ncpu = "cortex-a5300"', "no cpu 'cortex-a5300'"),
        ('"+neon"', '"+neno"', r"no feature '\+neno'"),
        ("aarch64-linux-gnu", "z80-linux-gnu", "triple"),
    ],
)
def test_a_mistake_in_a_target_file_is_named(old, new, message, small_file, tmp_path, capfd):
    (tmp_path / "board.toml").write_text(ARM.replace(old, new))
    with pytest.raises(TvmsegError, match=message):
        tvmseg.compile(small_file, tmp_path / "board.toml", out=tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()
    assert not capfd.readouterr().err.strip()
