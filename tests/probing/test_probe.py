"""The probe itself: here, on emulated cores, and on loopback servers."""

import json
import os
import platform

import pytest
from servers import (
    LOOPBACK,
    free_port,
    is_listening,
    running,
    ssh_board,
    tracker_with,
    tvm_environment,
    tvm_program,
    wait_until,
)

import tvmseg
from tvmseg import TvmsegError
from tvmseg.cli.probe import app
from tvmseg.target import load_target


@pytest.fixture
def out(tmp_path):
    return tmp_path / "board.toml"


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    return tvmseg.probe(out=tmp_path_factory.mktemp("here") / "board.toml").target


@pytest.fixture
def board(tmp_path_factory):
    with ssh_board(tmp_path_factory.mktemp("ssh")) as board:
        yield board


def test_a_core_that_is_not_built_in_is_probed_tuned_and_verified(small_file, out):
    """The steps of docs/hardware.md."""
    assert "neoverse-n1" not in {target.cpu for target in tvmseg.targets()}
    tvmseg.probe("qemu:neoverse-n1", out=out)
    records, plot = out.parent / "records", out.parent / "plot.png"
    tvmseg.tune(small_file, out, "int8", minutes=0.01, device="qemu", records=records, plot=plot)
    bundle = tvmseg.compile(small_file, out, "int8", out.parent / "bundle", records=records)
    assert {use.source for use in bundle.build_log.tuning.uses} == {"exact"}
    assert tvmseg.verify(bundle, device="qemu").passed
    target = bundle.manifest.target
    assert target.cpu == target.emulator.cpu == "neoverse-n1"
    assert "asimddp" in target.cpu_flags


def test_this_machine_can_run_its_own_target(here):
    assert (here.architecture, here.missing_here) == (platform.machine(), [])
    assert here.page_bytes == os.sysconf("SC_PAGE_SIZE")
    assert here.vector_bytes == load_target("host").vector_bytes


@pytest.mark.parametrize(
    ("cpu", "program", "name", "features"),
    [
        ("cortex-a35", "qemu-aarch64", "cortex-a35", ("+neon", "-a35")),
        ("Cortex-A15", "qemu-arm", "cortex-a15", ("+neon",)),
        ("ivybridge", "qemu-x86_64", "x86-64-v2", ("+avx", "+f16c")),
    ],
)
def test_an_emulated_cores_name_tells_its_architecture(cpu, program, name, features, out):
    target = tvmseg.probe(f"qemu:{cpu}", out=out).target
    assert (target.emulator.program, target.cpu, target.features) == (program, name, features)
    assert load_target(out) == target


def test_the_command_replaces_its_own_file_but_not_an_edited_one(out, capsys):
    def command(*options):
        app(
            ["probe", "--device", "qemu:cortex-a35", "--out", str(out), *options],
            standalone_mode=False,
        )
        return capsys.readouterr().out

    assert json.loads(command("--json"))["target"]["cpu"] == "cortex-a35"
    assert command().startswith(f"Replaced {out}: QEMU's cortex-a35.")
    edited = out.read_text().replace("l1_kib = 32", "l1_kib = 16")
    out.write_text(edited)
    with pytest.raises(TvmsegError, match="was edited"):
        command()
    assert (out.read_text(), [*out.parent.iterdir()]) == (edited, [out])


@pytest.mark.parametrize(
    ("device", "name", "message"),
    [
        ("qemu", "a.toml", "names no core"),
        ("qemu:neoverse-m1", "a.toml", "no Linux core 'neoverse-m1'; did you mean 'neoverse-"),
        ("qemu:arm1176", "a.toml", "has no NEON"),
        ("board", "a.toml", "is not a device"),
        ("local", "a.onnx", "does not end with .toml"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(device, name, message, tmp_path):
    with pytest.raises(TvmsegError, match=message):
        tvmseg.probe(device, out=tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_ssh_finds_what_a_local_probe_does(board, here, out):
    assert tvmseg.probe(board.device, out=out).target == here
    wait_until(board.is_clean, 10)


def test_a_32_bit_system_on_a_64_bit_kernel_gets_32_bit_code(board, out):
    board.become("aarch64", "qemu-arm -cpu cortex-a15")
    board.install("bin/tail", "#!/bin/sh\nprintf '\\001'\n")  # The ELF class of its programs.
    target = tvmseg.probe(board.device, out=out).target
    assert target.triple == "armv7-linux-gnueabihf"
    assert target.cpu_flags == ("neon", "vfpv4", "idiva")


def test_a_foreign_or_absent_board_is_an_error(board, out):
    board.become("riscv64", "false")
    with pytest.raises(TvmsegError, match="is 'riscv64', for which tvmseg has no kernels"):
        tvmseg.probe(board.device, out=out)
    board.server.kill()
    board.server.wait()
    with pytest.raises(TvmsegError, match="Connection refused"):
        tvmseg.probe(board.device, out=out)
    with pytest.raises(TvmsegError, match="no TVM RPC server answers"):
        tvmseg.probe(f"rpc://{LOOPBACK}:{free_port()}", out=out)
    assert not out.exists()


def test_an_rpc_server_finds_what_a_local_probe_does(here, out):
    port = free_port()
    with running(*tvm_program("rpc_server", port), env=tvm_environment(out.parent)):
        wait_until(lambda: is_listening(port))
        assert tvmseg.probe(f"rpc://{LOOPBACK}:{port}", out=out).target == here


def test_a_tracker_lends_a_board_to_the_probe(here, out):
    with tracker_with(out.parent, "pc") as (tracker, _):
        assert tvmseg.probe(f"{tracker}/pc", out=out).target == here
