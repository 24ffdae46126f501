"""Whole runs of `tvmseg tune`. None asserts a time, since CI's machine is busy."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from graphs import segmenter
from recording import kernel_uses
from servers import running, ssh_board, tracker_with, wait_until

import tvmseg
from tvmseg.call_options import PLAIN
from tvmseg.compiler.machine import Machine
from tvmseg.records.store import read_records
from tvmseg.tuning import session
from tvmseg.tuning.history import FAILED, History
from tvmseg.tuning.search import Search
from tvmseg.tuning.subject import Subject

TOOL = Path(__file__).parents[2] / "tools/autotune.py"
TARGETS = TOOL.parents[1] / "targets"


@contextmanager
def tuning(model, folder, *options):
    (folder / "tmp").mkdir(exist_ok=True)
    places = "--records", folder / "records", "--plot", folder / "plot.png"
    with running(
        *(sys.executable, TOOL, model, *places, *options),
        env=os.environ | {"TMPDIR": str(folder / "tmp")},
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True},
    ) as process:
        yield process


def trial_files(folder):
    return [path for path in folder.glob("records/trials-1/*/*/trials.json") if path.read_text()]


def schedules_kept(folder):
    (name,) = {path.parents[1].name for path in trial_files(folder)}
    return History(folder / "records", name)


def has_ended(group):
    """Zombies aside, which wait for whoever adopted them."""
    states = subprocess.run(["ps", "-o", "stat=", "-g", str(group)], capture_output=True).stdout
    return all(state.startswith(b"Z") for state in states.split())


def test_a_tracker_shares_the_trials_and_one_server_may_die(small, small_file, tmp_path):
    with tracker_with(tmp_path, "pc", "pc") as (tracker, (doomed, other)):
        options = "--device", f"{tracker}/pc", "--minutes", 0.6, "--json"
        with tuning(small_file, tmp_path, *options) as process:
            wait_until(lambda: trial_files(tmp_path))
            loaded = doomed.modules_loaded
            wait_until(lambda: doomed.modules_loaded > loaded)  # It is in a trial now.
            doomed.kill()
            loaded = other.modules_loaded
            out, err = process.communicate()
        assert process.returncode == 0, err
        assert other.modules_loaded > loaded
    (result,) = json.loads(out)["models"]
    assert result["schedules"] > 0
    assert result["rejected"] == {}
    kept = schedules_kept(tmp_path).shares.values()
    assert all(FAILED not in shares for each in kept for shares in each.values())
    bundle = small.compile(tmp_path / "bundle", records=tmp_path / "records")
    assert {use.source for use in kernel_uses(bundle)} == {"exact"}
    small.check(bundle)


def test_a_board_is_timed_over_ssh_and_left_clean(small_file, command, tmp_path):
    with ssh_board(tmp_path) as board:
        options = "--device", board.device, "--records", ".", "--minutes", 0.01
        status, out, err = command("tune", small_file, *options)
        assert status == 0, err
        assert board.is_clean()
    (record,) = read_records(tmp_path).records
    assert record.is_timed
    assert f"Timed on {record.measured_on}" in out
    assert "default µs" in out
    assert (tmp_path / "build/tuning-host-f32.png").read_bytes().startswith(b"\x89PNG")


def test_runs_that_share_a_folder_or_are_stopped_lose_nothing(small_file, tmp_path):
    with (
        tuning(small_file, tmp_path, "--minutes", 30) as interrupted,
        tuning(small_file, tmp_path, "--minutes", 30) as killed,
    ):
        wait_until(lambda: len(trial_files(tmp_path)) == 2, 300)
        os.killpg(interrupted.pid, signal.SIGINT)  # As a terminal does.
        killed.kill()
        _, err = interrupted.communicate()
        assert interrupted.returncode == 130, err
        assert "the same command resumes" in err
        assert "Traceback" not in err
        wait_until(lambda: has_ended(interrupted.pid) and has_ended(killed.pid))

    each_run = [len(path.read_text().splitlines()) for path in trial_files(tmp_path)]
    with trial_files(tmp_path)[0].open("a") as file:
        file.write('[0, [[[["GetSBl')
    kept = schedules_kept(tmp_path)
    assert sum(len(s) for each in kept.shares.values() for s in each.values()) == sum(each_run)
    folders = {"records": tmp_path / "records", "plot": tmp_path / "plot.png"}
    (result,) = tvmseg.tune(small_file, minutes=0.01, **folders).models
    assert result.resumed == len(kept) > 0


def test_tuning_makes_up_for_a_wrong_target_file(command, tmp_path, monkeypatch):
    """Under an emulator, and with only the first trials, so that a busy machine changes nothing."""
    monkeypatch.setattr(session, "FIRST_CANDIDATES", session.MOST_CANDIDATES)
    wrong, model = tmp_path / "wrong.toml", segmenter((64, 96), 64)
    text = (TARGETS / "cortex-a76.toml").read_text()
    wrong.write_text(text.replace("vector_registers = 32", "vector_registers = 8"))
    options = "--target", wrong, "--records", ".", "--minutes", 0.01
    status, out, err = command("tune", model.save(tmp_path), *options)
    assert status == 0, err
    assert "not a device's time" in err
    assert "Counted, not timed" in out
    default = model.compile(tmp_path / "default", wrong, tuned=False)
    tuned = model.compile(tmp_path / "tuned", wrong, records=tmp_path)
    model.check(tuned)
    (record,) = read_records(tmp_path).records
    share = tvmseg.bench(tuned).count.median / tvmseg.bench(default).count.median
    assert share < 0.99
    assert share == pytest.approx(record.tuned_cost / record.default_cost, rel=0.02)

    shutil.rmtree(tmp_path / "trials-1")
    monkeypatch.setattr(Search, "best", {})
    monkeypatch.setattr(session, "FIRST_CANDIDATES", 1)
    _, out, _ = command("tune", model.save(tmp_path), *options)
    assert "the earlier record stands" in out
    assert read_records(tmp_path).records == [record]


def test_a_board_that_drops_out_of_a_check_is_asked_again(small, tmp_path):
    with ssh_board(tmp_path) as board:
        script = f'mkdir {tmp_path}/first || ! mkdir {tmp_path}/second && /bin/chmod "$@"'
        board.install("bin/chmod", f"#!/bin/sh\n{script}\n")
        machine = Machine.of("host")
        subject = Subject("small", small.model, None, machine, PLAIN, board.device, tmp_path)
    assert (tmp_path / "second").exists()
    assert subject.is_timed


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--minutes", 0), "choose a number above 0"),
        (("--minutes", "nan"), "choose a number above 0"),
        (("--c", "40,64"), "a model has only one c"),
        (("--c", 41), "41"),
        (("--target", "z80"), "z80"),
        (("--device", "pi"), "ssh://"),
        (("--plot", "plot.txt"), "ends in .png"),
        (("--records", "taken"), "taken"),
        (("nowhere",), "nowhere"),
    ],
)
def test_bad_input_gets_one_line(options, words, small_file, command, tmp_path):
    (tmp_path / "taken").touch()
    status, out, err = command("tune", small_file, "--records", "records", *options)
    assert (status, out) == (1, "")
    assert words in err
    assert len(err.splitlines()) == 1
    assert not [*tmp_path.glob("records/*.json")]


def test_a_run_that_can_measure_nothing_fails_and_says_why(small_file, command, tmp_path):
    with ssh_board(tmp_path) as board:
        # It executes only its first two programs, which reach it and verify the default.
        script = f'mkdir {tmp_path}/first || mkdir {tmp_path}/second && /bin/chmod "$@"'
        board.install("bin/chmod", f"#!/bin/sh\n{script}\n")
        options = "--device", f"{board.device}&timeout=1.5", "--records", ".", "--minutes", 5
        status, out, err = command("tune", small_file, *options)
    assert (status, out) == (1, "")
    assert "the board cannot execute the program" in err.splitlines()[-1]
    assert not read_records(tmp_path).records
