"""The built-in models, of simulated scenes. One ships; the rest are trained at first use."""

from pathlib import Path

import onnx
from filelock import FileLock, Timeout

from tvmseg.files import cache_folder, using_cache
from tvmseg.model.limits import check_network
from tvmseg.model.recipe import affordable_epochs
from tvmseg.progress import note

RECIPE_VERSION = 4
"""Raise this when the simulator, the occupancy grid or the training changes.

`scripts/rebuild_model.sh` must then make the shipped model again.
"""
SHIPPED = {(512, 2): Path(__file__).with_name("simulated-c512.onnx")}
FIRST_USE_WORK = 4.5e11
"""As `recipe.WORK`, but so that first use takes a few minutes."""


def builtin_model(c: int = 512, layers: int = 2) -> Path:
    """The path of the ONNX file. If it is cached, PyTorch is not imported."""
    check_network(c, layers)
    if (c, layers) in SHIPPED:
        return SHIPPED[c, layers]
    with using_cache():
        path = cache_folder("models") / f"simulated-v{RECIPE_VERSION}-c{c}-layers{layers}.onnx"
        if not _is_whole(path):
            _train_once(path, c, layers)
    return path


def _is_whole(path: Path) -> bool:
    """A power cut, or a copy of the cache that was interrupted, can leave part of a file."""
    if not path.is_file():
        return False
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError:
        return False
    return True


def _train_once(path: Path, c: int, layers: int) -> None:
    lock = FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        note(f"Waiting for another process, which is training the built-in model for c = {c}.")
        lock.acquire()
    try:
        if not _is_whole(path):
            note(f"Training the built-in model for c = {c} on simulated scenes; it will be cached.")
            _train(path, c, layers)
    finally:
        lock.release()


def _train(path: Path, c: int, layers: int) -> None:
    import torch

    from tvmseg.data.simulator import DEFAULT_SCENES
    from tvmseg.model.training import train

    epochs = affordable_epochs(FIRST_USE_WORK, round(0.8 * DEFAULT_SCENES), layers * c * c)
    # One thread gives the same weights on any number of cores, and no stall on a busy machine.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        train(c=c, layers=layers, epochs=epochs, out=path)
    finally:
        torch.set_num_threads(threads)
