"""Against TVM's own tracker and servers, started as the docs say."""

import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from servers import (
    LOOPBACK,
    free_port,
    is_listening,
    running,
    tvm_environment,
    tvm_program,
    wait_until,
)
from tvm import rpc

import tvmseg
from tvmseg import TvmsegError
from tvmseg.runtime.devices import open_model
from tvmseg.toolchain import zig

HERE = Path(__file__).parent
AARCH64 = Path(sys.prefix, "aarch64")
"""scripts/test.sh puts TVM's AArch64 wheels there."""


def emulated_a53(folder):
    shutil.copy(HERE / "aarch64_session.c", folder)
    libraries = AARCH64 / "tvm_ffi/lib/libtvm_ffi.so", AARCH64 / "tvm/lib/libtvm_runtime.so"
    files = "-I", AARCH64 / "tvm_ffi/include", "aarch64_session.c", libraries[0], "-o", "session"
    zig("cc", "-target", "aarch64-linux-gnu.2.28", "-O1", *map(str, files), folder=folder)
    return (
        *("qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"),
        *("-E", f"LD_PRELOAD={':'.join(map(str, libraries))}", folder / "session"),
    )


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A tracker with a board of this machine's kind and a Cortex-A53, and a server on its own."""
    folder = tmp_path_factory.mktemp("rpc")
    tracker, tracked, emulated, alone = ports = [free_port() for _ in range(4)]
    commands = [
        tvm_program("rpc_server", tracked, "--tracker", f"{LOOPBACK}:{tracker}", "--key", "pc"),
        (sys.executable, HERE / "aarch64_server.py", emulated, tracker, "a53"),
        tvm_program("rpc_server", alone),
    ]
    commands[1] += emulated_a53(folder)
    environment = tvm_environment(folder)
    with ExitStack() as stack:
        stack.enter_context(running(*tvm_program("rpc_tracker", tracker), env=environment))
        wait_until(lambda: is_listening(tracker))
        *_, server = [stack.enter_context(running(*each, env=environment)) for each in commands]
        wait_until(lambda: all(map(is_listening, ports)))
        wait_until(lambda: len(rpc.connect_tracker(LOOPBACK, tracker).summary()["queue_info"]) == 2)
        yield f"tracker://{LOOPBACK}:{tracker}", f"rpc://{LOOPBACK}:{alone}", server


@pytest.fixture(scope="module")
def arm_bundle(small, tmp_path_factory):
    return small.compile(tmp_path_factory.mktemp("arm"), "arm")


def test_a_server_verifies_runs_and_times_a_bundle(lab, small, small_bundle, tmp_path):
    _, server, _ = lab
    report = tvmseg.verify(small_bundle, device=server)
    assert (report.passed, report.executed_on) == (True, server)

    np.save(tmp_path / "one.npy", small.inputs(1)[0])
    ran = tvmseg.run(small_bundle, tmp_path / "one.npy", out=tmp_path / "out", device=server)
    small.check_masks(np.load(ran.masks[0]), small.inputs(1))

    timing = tvmseg.bench(small_bundle, device=server).timing
    assert timing.calls >= 16
    assert 0 < timing.median_us <= timing.p99_us


def test_a_tracker_lends_the_board_with_the_key(lab, small, small_bundle, arm_bundle):
    tracker, *_ = lab
    small.check(small_bundle, device=f"{tracker}/pc")
    assert tvmseg.verify(arm_bundle, device=f"{tracker}/a53").passed


def test_a_probe_finds_a_servers_architecture(lab, tmp_path):
    target = tvmseg.probe(f"{lab[0]}/a53", out=tmp_path / "board.toml").target
    assert (target.triple, target.cpu_flags) == ("aarch64-linux-gnu", ("asimd",))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("cortex-a76", r"compiled for cortex-a76, and this processor lacks asimddp \(dotprod\)"),
        ("x86", r"compiled for x86 \(x86_64-linux-gnu\), which the server cannot load"),
    ],
)
def test_code_for_another_board_is_named(target, message, lab, small, arm_bundle, tmp_path):
    board = f"{lab[0]}/a53"
    with pytest.raises(TvmsegError, match=message):
        tvmseg.verify(small.compile(tmp_path, target), device=board)
    small.check(arm_bundle, device=board)


def test_a_wrong_key_or_kind_of_address_is_named(lab, small_bundle):
    tracker, server, _ = lab
    for device, message in {
        f"{tracker}/pi": "no board with the key 'pi'; choose one of a53, pc",
        f"{server}/pi": "does not take this key",
        tracker.replace("tracker", "rpc"): "no TVM RPC server answers",
        f"{server.replace('rpc', 'tracker')}/pc": "no TVM RPC tracker answers",
    }.items():
        with pytest.raises(TvmsegError, match=message):
            open_model(small_bundle, device)


@pytest.mark.parametrize("kind", ["rpc", "tracker"])
def test_an_absent_board_is_an_error(kind, small_bundle):
    with pytest.raises(TvmsegError, match=r"no TVM RPC \w+ answers"):
        open_model(small_bundle, f"{kind}://{LOOPBACK}:{free_port()}/pc")


def test_a_board_that_never_answers_is_given_up(small_bundle):
    with socket.create_server((LOOPBACK, 0)) as silent:
        device = f"rpc://{LOOPBACK}:{silent.getsockname()[1]}?timeout=0.5"
        with pytest.raises(TvmsegError, match=r"no answer in 0\.5 s"):
            open_model(small_bundle, device)


def test_a_board_that_freezes_or_dies_mid_call_is_an_error(lab, small, small_bundle):
    _, device, server = lab
    inputs = small.inputs(1).repeat(4000, axis=0)
    for number, message in ((signal.SIGSTOP, "no answer in 3 s"), (signal.SIGKILL, "cannot run")):
        os.killpg(server.pid, signal.SIGCONT)
        with open_model(small_bundle, f"{device}?timeout=3") as model:
            threading.Timer(0.02, os.killpg, (server.pid, number)).start()
            with pytest.raises(TvmsegError, match=message):
                while True:
                    model(inputs)
            with pytest.raises(TvmsegError, match="is closed"):
                model(inputs[0])
