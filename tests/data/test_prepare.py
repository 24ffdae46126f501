"""Writing a store: on local workers and on a cluster, interrupted and resumed."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import cloudpickle
import numpy as np
import onnx
import psutil
import pytest

import tvmseg
from tvmseg import TvmsegError
from tvmseg.cli.data_options import sides
from tvmseg.data import read_samples, simulated_samples
from tvmseg.data.store import cluster
from tvmseg.data.store.header import Header, read_header
from tvmseg.data.store.journal import RECEIPTS
from tvmseg.data.store.tasks import Task, shares
from tvmseg.files import locked
from tvmseg.onnx_metadata import Metadata, write_metadata
from tvmseg.preprocessing import DEFAULT_GRID, Preprocessing

SCENES = 160
ENDLESS = 50_000
"""No test waits for so many scenes."""


def contents(store):
    return {
        str(path.relative_to(store)): path.is_file() and path.read_bytes()
        for path in store.rglob("*")
    }


def save_stack(path, rows=64, value=None):
    inputs = np.random.default_rng(rows + ord(path.name[0])).random((rows, 4, 6), np.float32)
    if value is not None:
        inputs[-1, 0, 0] = value
    np.savez(path, inputs=inputs, truths=inputs > 0.5)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def receipts(store):
    return len(list((store / RECEIPTS).glob("*")))


@contextmanager
def started(*arguments):
    """In a process group of its own, as a shell would start it."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        # Tests that run in a shell's background inherit an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def preparing(store, scenes, *options):
    """The command, once it has written a chunk."""
    with started("tvmseg", "prepare", "--simulated", scenes, "--out", store, *options) as process:
        wait_until(lambda: receipts(store) or process.poll() is not None)
        yield process


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for name in "abc":
        save_stack(folder / f"{name}.npz")
    save_stack(folder / "d.npz", rows=10)
    return folder


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return tvmseg.prepare(out=tmp_path_factory.mktemp("simulated"), simulated=SCENES, workers=1)


def test_without_data_the_store_holds_the_training_scenes(simulated):
    assert (simulated.samples, simulated.sequences, simulated.simulated) == (SCENES, SCENES, True)
    assert "seed 0, training" in read_header(simulated.store).simulated
    flags = np.arange(SCENES) % 53 == 0
    expected = simulated_samples(SCENES, training=True).only(flags)
    for found, scene in zip(read_samples(simulated.store).only(flags), expected, strict=True):
        assert found.tensor.tobytes() == scene.tensor.tobytes()
        assert np.array_equal(found.truth, scene.truth)


def test_the_files_do_not_depend_on_the_workers(data, tmp_path):
    reports = [tvmseg.prepare(data, out=tmp_path / str(n), workers=n) for n in (1, 2, 3)]
    assert [report.workers for report in reports] == [1, 2, 3]
    first, *others = (contents(report.store) for report in reports)
    assert others == [first, first]
    assert reports[0].bytes == sum(len(content) for content in first.values() if content)
    top = {name.partition("/")[0] for name in first}
    assert top == {"index", "labelled", "tensors", "truths", "zarr.json"}


def test_a_killed_run_leaves_no_worker_and_resumes(simulated, store):
    with preparing(store, SCENES, "--workers", 1) as process:
        process.send_signal(signal.SIGSTOP)  # So that it cannot finish while we look.
        [worker] = psutil.Process(process.pid).children()
        assert not worker.net_connections()
        process.kill()
        process.communicate(timeout=60)  # The worker holds the pipe open while it lives.
    with pytest.raises(TvmsegError, match="unfinished"):
        read_samples(store)
    report = tvmseg.prepare(out=store, simulated=SCENES, workers=3)
    assert report.already_there >= 16
    assert contents(store) == contents(simulated.store)


def test_ctrl_c_ends_it_cleanly(store):
    with preparing(store, ENDLESS, "--workers", 2) as process:
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert [path.name for path in store.glob(".*")] == [".tvmseg-journal"]


def test_a_killed_worker_is_one_line(store):
    with preparing(store, ENDLESS, "--workers", 2) as process:
        psutil.Process(process.pid).children()[0].kill()
        _, errors = process.communicate(timeout=60)
    assert errors.splitlines()[-1].startswith("error: a worker was killed")
    assert "Traceback" not in errors


def test_a_finished_store_is_left_alone(data, store):
    tvmseg.prepare(data, out=store)
    times = {path: path.stat().st_mtime_ns for path in (store, *store.rglob("*"))}
    report = tvmseg.prepare(data, out=store)
    assert (report.already_there, report.workers, report.samples_per_second) == (202, 0, 0)
    assert {path: path.stat().st_mtime_ns for path in (store, *store.rglob("*"))} == times


def stop_at_last_file(paths, data, store):
    """Leaves the first three chunks written."""
    save_stack(data / "d.npz", rows=10, value=np.nan)
    with pytest.raises(TvmsegError) as direct:
        list(read_samples(paths))
    with pytest.raises(TvmsegError) as raised:
        tvmseg.prepare(paths, out=store, workers=1)
    assert str(raised.value) == str(direct.value)


@pytest.mark.parametrize("finished", [True, False])
def test_another_job_is_refused(data, store, finished):
    tvmseg.prepare(data, out=store) if finished else stop_at_last_file(data, data, store)
    before = contents(store)
    for job in ({"data": data / "a.npz"}, {"data": data, "normalise": True}, {"simulated": 202}):
        with pytest.raises(TvmsegError, match="from other data"):
            tvmseg.prepare(**job, out=store)
    assert contents(store) == before


def test_a_finished_store_is_not_replaced_when_its_files_change(data, store):
    tvmseg.prepare(data, out=store)
    save_stack(data / "d.npz", rows=11)
    with pytest.raises(TvmsegError, match="since changed"):
        tvmseg.prepare(data, out=store)


@pytest.mark.parametrize("mend", [save_stack, Path.unlink])
def test_after_a_bad_file_is_mended_the_other_chunks_are_kept(data, store, tmp_path, mend):
    stop_at_last_file(sorted(data.iterdir()), data, store)
    mend(data / "d.npz")
    assert tvmseg.prepare(sorted(data.iterdir()), out=store).already_there == 192
    assert contents(store) == contents(tvmseg.prepare(data, out=tmp_path / "fresh").store)


def test_resuming_writes_again_what_changed_or_was_cut(data, store, tmp_path):
    stop_at_last_file(data, data, store)
    (store / "tensors/c.0.0.0").write_bytes(b"cut")
    for name in "cd":
        (data / f"{name}.npz").unlink()
    assert tvmseg.prepare(data, out=store).already_there == 64
    assert contents(store) == contents(tvmseg.prepare(data, out=tmp_path / "fresh").store)


def test_a_store_among_the_data_is_not_its_own_input(data):
    stop_at_last_file(data, data, data / "store")
    save_stack(data / "d.npz", rows=10)
    assert tvmseg.prepare(data, out=data / "store").samples == 202
    assert tvmseg.prepare(sorted(data.iterdir()), out=data / "store").already_there == 202


def test_a_store_can_be_the_data_of_another(data, store, tmp_path):
    tvmseg.prepare(data, out=store)
    copy = tvmseg.prepare(store, out=tmp_path / "copy").store
    assert contents(copy / "tensors") == contents(store / "tensors")


def test_two_runs_take_turns(data, store, tmp_path):
    """Both are plain scripts, without a `__main__` guard."""
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, tvmseg, zarr\nprint(flush=True)\n"
        "print(tvmseg.prepare(sys.argv[1], out=sys.argv[2]).already_there)"
    )
    store.mkdir()
    with locked(store):
        command = [sys.executable, script, data, store]
        runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
        for run in runs:
            run.stdout.readline()
    assert sorted(int(run.communicate()[0]) for run in runs) == [0, 202]
    assert contents(store) == contents(tvmseg.prepare(data, out=tmp_path / "fresh").store)


def test_other_files_are_never_overwritten(data):
    before = contents(data)
    with pytest.raises(TvmsegError, match="holds files and is not a store"):
        tvmseg.prepare(out=data, simulated=1)
    with pytest.raises(TvmsegError, match="is not a folder"):
        tvmseg.prepare(out=data / "a.npz", simulated=1)
    assert contents(data) == before


def test_like_takes_a_models_preprocessing(data, store, small_file, tmp_path):
    model, wanted = onnx.load(small_file), Preprocessing((48, 64), resize=True, normalise=True)
    write_metadata(model, Metadata(wanted))
    onnx.save(model, like := tmp_path / "model.onnx")
    assert tvmseg.prepare(data, out=store, like=like).preprocessing == wanted
    plain = tmp_path / "plain"
    with pytest.raises(TvmsegError, match=r"not \(48, 64\)"):
        tvmseg.prepare(data, out=plain, like=small_file)
    with pytest.raises(TvmsegError, match="leave the shape option out"):
        tvmseg.prepare(data, out=store, like=like, shape=(4, 6))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "cannot use 0 workers"),
        ({"simulated": 0}, "cannot simulate 0"),
        ({"normalise": True}, "neither stretched nor normalised"),
        ({"data": "a.npz", "simulated": 5}, "give one of them"),
        ({"scheduler": ""}, "give tcp://HOST:PORT"),
        ({"scheduler": "127.0.0.1"}, "give tcp://HOST:PORT"),
        ({"scheduler": "tcp://127.0.0.1:99999"}, "give tcp://HOST:PORT"),
    ],
)
def test_bad_options_write_nothing(store, options, message):
    with pytest.raises(TvmsegError, match=message):
        tvmseg.prepare(out=store, **options)
    assert not store.exists()


def test_a_task_carries_only_its_own_frames(store):
    dataset = simulated_samples(20_000)
    header = Header(DEFAULT_GRID, len(dataset), 16, None, "")
    pickled = cloudpickle.dumps(Task(store, store, header, {1: ""}, dataset.entries[16:32]))
    assert len(pickled) < 10_000
    assert pickle.loads(pickled).entries[0].part.frames[16].name == "simulated/0016"
    assert [*map(len, shares(dataset, header, range(1250), 5))] == [125] * 10


def test_the_command_reports_in_words_or_json(command):
    status, output, errors = command("prepare", "--simulated", 3, "--out", "s", "--seed", 4)
    assert status == 0
    assert "Wrote s: 3 simulated samples of 256×256 cells of 0.1 m in 3 sequences" in output
    assert "simulated LiDAR scenes" in errors
    options = "--shape", "256×256", "--cell-size", 0.1, "--no-normalise", "--json"
    report = json.loads(
        command("prepare", "--simulated", 3, "--out", "s", "--seed", 4, *options)[1]
    )
    assert (report["samples"], report["already_there"]) == (3, 3)


def test_a_shape_has_several_spellings():
    spellings = None, "256x256", "256×128", "32, 48,32", "7"
    assert [*map(sides, spellings)] == [None, (256, 256), (256, 128), (32, 48, 32), (7,)]
    for text in ("", "256x", "-1x4", "2.5", "wide"):
        with pytest.raises(TvmsegError, match="--shape"):
            sides(text)


@contextmanager
def running_cluster(folder, workers):
    """Yields the scheduler's address."""
    from distributed import Client

    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    file = folder / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(
            started("dask", "scheduler", *local, "--port", 0, "--scheduler-file", file)
        )
        for _ in range(workers):
            options = "--no-nanny", "--nthreads", 1, "--local-directory", folder
            stack.enter_context(
                started("dask", "worker", *local, *options, "--scheduler-file", file)
            )
        with Client(scheduler_file=str(file), timeout=120, set_as_default=False) as client:
            wait_until(lambda: len(client.nthreads()) == workers)
            address = client.scheduler.address
        yield address


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), workers=2) as address:
        yield address


def test_a_cluster_writes_the_same_files(simulated, scheduler, store):
    assert tvmseg.prepare(out=store, simulated=SCENES, scheduler=scheduler).workers == 2
    assert contents(store) == contents(simulated.store)


def test_a_bad_file_on_a_cluster_is_its_own_error(data, scheduler, store):
    save_stack(data / "b.npz", value=np.inf)
    with pytest.raises(TvmsegError, match=r"^row 63 of 'inputs' in \S+b.npz holds NaN[^\n]*$"):
        tvmseg.prepare(data, out=store, scheduler=scheduler)
    save_stack(data / "b.npz")
    assert tvmseg.prepare(data, out=store, scheduler=scheduler).samples == 202


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_cluster_stops_when_the_command_ends(scheduler, store, ending):
    from distributed import Client

    with preparing(store, ENDLESS, "--scheduler", scheduler) as process:
        process.send_signal(ending)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)
    assert "Traceback" not in errors and "distributed" not in errors
    with Client(scheduler, set_as_default=False) as client:
        wait_until(
            lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values())
        )
    assert receipts(store) < ENDLESS // 16 // 4  # The length of one task.


def test_workers_need_the_same_version(data, scheduler, store, monkeypatch):
    monkeypatch.setattr(cluster, "version", lambda _: "99.0")
    with pytest.raises(TvmsegError, match=r"has tvmseg \S+; install tvmseg\[scale\] 99.0"):
        tvmseg.prepare(data, out=store, scheduler=scheduler)
    assert not contents(store)


def test_workers_need_to_see_the_store(scheduler, store):
    with (
        pytest.raises(TvmsegError, match="file system that all share"),
        cluster.cluster_workers(scheduler, store, store / "absent"),
    ):
        pass


def test_a_cluster_needs_workers(data, store, tmp_path):
    with running_cluster(tmp_path, workers=0) as address:
        with pytest.raises(TvmsegError, match="has no workers"):
            tvmseg.prepare(data, out=store, scheduler=address)
        with pytest.raises(TvmsegError, match="not both"):
            tvmseg.prepare(data, out=store, scheduler=address, workers=2)


def test_a_lost_scheduler_is_one_line(store, tmp_path):
    with ExitStack() as stack:
        with running_cluster(tmp_path, workers=1) as address:
            process = stack.enter_context(preparing(store, ENDLESS, "--scheduler", address))
        _, errors = process.communicate(timeout=60)
    assert errors.splitlines()[-1].startswith(f"error: the cluster at {address}")
    assert "Traceback" not in errors


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler_is_one_line(command, data, monkeypatch, listens):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        status, _, errors = command("prepare", data, "--out", "s", "--scheduler", address)
    assert status == 1
    assert errors.startswith(f"error: cannot reach a Dask scheduler at {address}")
    assert errors.count("\n") == 1
