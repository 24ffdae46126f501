"""Against a real sshd with keys of its own."""

import signal
import threading

import numpy as np
import psutil
import pytest
from servers import ssh_board, wait_until

import tvmseg
from tvmseg import TvmsegError
from tvmseg.runtime.devices import open_model


@pytest.fixture
def board(tmp_path_factory):
    with ssh_board(tmp_path_factory.mktemp("ssh")) as board:
        yield board


def test_a_board_verifies_runs_and_times_a_bundle(board, small, small_bundle, tmp_path):
    report = tvmseg.verify(small_bundle, device=board.device)
    assert (report.passed, report.executed_on) == (True, board.device.partition("?")[0])

    alias = f"ssh://pi?config={board.folder}/client&identity={board.folder}/user"
    np.save(tmp_path / "one.npy", small.inputs(1)[0])
    ran = tvmseg.run(small_bundle, tmp_path / "one.npy", out=tmp_path / "out", device=alias)
    small.check_masks(np.load(ran.masks[0]), small.inputs(1))

    report = tvmseg.bench(small_bundle, device=board.device)
    assert report.count is None
    assert 0 < report.timing.median_us <= report.timing.p99_us
    wait_until(board.is_clean, 10)


def test_a_32_bit_raspberry_pi_runs_its_bundle_and_no_other(board, small, small_bundle, tmp_path):
    board.become("armv7l", "qemu-arm -cpu cortex-a7")
    bundle = small.compile(tmp_path, "cortex-a7")
    assert tvmseg.verify(bundle, device=board.device).passed
    with pytest.raises(TvmsegError, match=r"compiled for host \(\w+\), and ssh://.* is 'armv7l'"):
        tvmseg.verify(small_bundle, device=board.device)

    board.become("armv7l", "qemu-arm -cpu cortex-a8")
    with pytest.raises(TvmsegError, match="this processor lacks vfpv4"):
        tvmseg.verify(bundle, device=board.device)
    wait_until(board.is_clean, 10)


@pytest.mark.parametrize(
    ("name", "script", "message"),
    [
        ("chmod", "exit 0", "cannot execute the program in .* noexec"),
        ("head", '/usr/bin/head "$@" | tail -c 100', "did not fit"),
        ("mktemp", "exit 1", "no temporary folder"),
    ],
)
def test_a_board_that_cannot_take_the_program_says_why(name, script, message, board, small_bundle):
    board.install(f"bin/{name}", f"#!/bin/sh\n{script}\n")
    with pytest.raises(TvmsegError, match=message):
        open_model(small_bundle, board.device)
    wait_until(board.is_clean, 10)


@pytest.mark.parametrize(
    ("emptied", "message"),
    [("known", "Host key verification failed"), ("user.pub", "Permission denied")],
)
def test_an_unknown_host_or_key_is_refused(emptied, message, board, small_bundle):
    (board.folder / emptied).write_text("")
    with pytest.raises(TvmsegError, match=message):
        open_model(small_bundle, board.device)


def test_an_absent_board_is_an_error(board, small_bundle):
    board.server.send_signal(signal.SIGSTOP)
    with pytest.raises(TvmsegError, match=r"no answer in 0\.5 s"):
        open_model(small_bundle, f"{board.device}&timeout=0.5")
    board.server.kill()
    board.server.wait()
    with pytest.raises(TvmsegError, match="Connection refused"):
        open_model(small_bundle, board.device)


@pytest.mark.parametrize(
    ("number", "message"), [(signal.SIGSTOP, "no answer in 3 s"), (signal.SIGKILL, "cannot run")]
)
def test_a_board_that_freezes_or_dies_mid_call_is_an_error(
    number, message, board, small, small_bundle
):
    inputs = small.inputs(1).repeat(4000, axis=0)
    with open_model(small_bundle, f"{board.device}&timeout=3") as model:
        (connection,) = psutil.Process(board.server.pid).children()
        session = [connection, *connection.children(recursive=True)]
        threading.Timer(0.02, lambda: [each.send_signal(number) for each in session]).start()
        with pytest.raises(TvmsegError, match=message):
            while True:
                model(inputs)
    for process in filter(psutil.Process.is_running, session):
        process.kill()
