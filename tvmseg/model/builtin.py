"""The built-in models: trained on simulated scenes at first use, then cached."""

from pathlib import Path

import onnx
from filelock import FileLock, Timeout

from tvmseg.files import cache_folder, using_cache
from tvmseg.model.limits import check_network
from tvmseg.progress import note

RECIPE_VERSION = 4
"""Raise this when the simulator, the occupancy grid or the training changes."""


def builtin_model(c: int = 512, layers: int = 2) -> Path:
    """The path of the ONNX file. If it is cached, PyTorch is not imported."""
    check_network(c, layers)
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
            from tvmseg.model.training import train

            train(c=c, layers=layers, out=path)
    finally:
        lock.release()
