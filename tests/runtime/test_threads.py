"""The launch hook, and the threads that model.so brings for it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tvm_ffi
from c_calls import call_c
from graphs import segmenter

import tvmseg
from tvmseg.compiler.kernels import contract, dense
from tvmseg.runtime.interface import Status

EXAMPLE = Path(__file__).parents[2] / "examples/c/threads.c"


@pytest.fixture(scope="module")
def bundles(small_file, tmp_path_factory):
    """By batch. Three threads share each kernel of the first two, and the items of the others."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contract, "LEAST_TASK_CELLS", 1000)
        patch.setattr(dense, "LEAST_TASK_BYTES", 1000)
        return {
            n: tvmseg.compile(small_file, out=tmp_path_factory.mktemp("t"), batch=n, threads=3)
            for n in (1, 2, 4, 50)
        }


@pytest.mark.parametrize("batch", [1, 2, 4, 50])
def test_python_threads_share_a_model_and_get_the_bits_of_one_thread(
    batch, bundles, small, small_bundle
):
    model, tensors = tvmseg.load(bundles[batch]), small.inputs(1000)
    with ThreadPoolExecutor(4) as pool:
        scores = np.concatenate([model.scores(tensors), *pool.map(model.scores, [tensors] * 4)])
    np.testing.assert_allclose(scores[:1000], small.scores(tensors), atol=1e-5)
    np.testing.assert_array_equal(
        scores, np.tile(tvmseg.load(small_bundle).scores(tensors), (5, 1, 1))
    )


@pytest.mark.parametrize("batch", [1, 2, 4, 50])
def test_a_hook_may_run_the_tasks_in_any_order_or_be_left_out(batch, bundles, small):
    launches = []

    def backwards(task, closure, tasks, _context):
        launches.append(tasks)
        for number in reversed(range(tasks)):
            task(closure, number)

    tensors = small.inputs(batch)
    for hook in (backwards, None):
        status, masks = call_c(bundles[batch], tensors, hook)
        assert status == 0
        small.check_masks(masks, tensors)
    assert launches == [3] if batch >= 3 else len(launches) > 2 * batch


def test_strips_that_overlap_are_never_written_by_two_tasks(tmp_path):
    """Of two tasks the one that wrote last would win, which running them backwards shows."""

    def backwards(task, closure, tasks, _context):
        for number in reversed(range(tasks)):
            task(closure, number)

    case = segmenter((264, 264), c=20)
    bundle = case.compile(tmp_path, precision="int8", input="ros", threads=2)
    grid = np.full(case.shape, 50, np.int8)
    assert call_c(bundle, grid, backwards)[0] == Status.OK
    for place in range(0, grid.size, grid.size // 12):
        broken = grid.copy()
        broken.flat[-1 - place] = 101
        assert call_c(bundle, broken, backwards)[0] == Status.INPUT_OUT_OF_RANGE


def test_the_openmp_example_and_tvm_get_the_masks(bundles, small, tmp_path):
    folder, tensors = bundles[50].folder, small.inputs(50)
    flags = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fopenmp", "-I", folder
    subprocess.run(
        ["gcc", *flags, EXAMPLE, folder / "libmodel.a", "-o", tmp_path / "a"], check=True
    )
    printed = subprocess.check_output(tmp_path / "a", input=tensors.tobytes())
    small.check_masks(np.frombuffer(printed, bool), tensors)
    masks = np.zeros(tensors.shape, bool)
    tvm_ffi.load_module(str(folder / "model.so"))["run"](tensors, masks)
    assert masks.tobytes() == printed


LIFE = """
import gc, os, sys, threading, time, numpy, tvmseg
def threads():
    time.sleep(0.1)  # One that has ended is listed a little longer.
    return len(os.listdir("/proc/self/task"))
grid = numpy.random.default_rng(0).random((48, 64), numpy.float32)
before, model = threads(), tvmseg.load(sys.argv[1])
right = model.scores(grid)
print(threads() - before)
start = time.process_time()
time.sleep(0.3)
print(time.process_time() - start < 0.02, flush=True)

def in_child(calls, unloads):
    global model
    if not os.fork():
        assert all((model.scores(grid) == right).all() for _ in range(calls))
        if unloads:
            del model
            gc.collect()
        print(threads() - 1, flush=True)
        os._exit(0)
    os.wait()
in_child(0, unloads=True)
in_child(50, unloads=True)

def keep_calling():
    while not stop:
        model(grids)
grids = numpy.stack([grid] * 100)
stop, busy = False, threading.Thread(target=keep_calling)
busy.start()
in_child(50, unloads=False)
stop = True
busy.join()
del model
gc.collect()
print(threads() - before)
"""


def test_workers_sleep_when_idle_restart_after_fork_and_end_with_the_model(bundles):
    command = sys.executable, "-c", LIFE, bundles[1].folder
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output(command, text=True, timeout=120, env=environment)
    workers = min(3, len(os.sched_getaffinity(0))) - 1
    assert printed.split() == [f"{workers}", "True", "0", "0", f"{workers}", "0"]
