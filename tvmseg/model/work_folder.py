"""Where a long job keeps what it has done, so that the same job can go on after a kill."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tvmseg.errors import TvmsegError
from tvmseg.files import RESULT_MARK, writing

CHECKPOINT = ".checkpoint.npz"
FORMAT = 1
"""Of what is kept there. A folder of another is made again."""


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii((FORMAT, facts)).encode()).hexdigest()[:24]


@contextmanager
def work_folder(out: Path, job: str | None) -> Iterator[Path]:
    """Beside `out`, and gone once that is made. A `job` of None cannot be recognised again."""
    outer = out.absolute().with_name(f"{out.absolute().name}{RESULT_MARK}work")
    folder, lock = outer / (job or "once"), FileLock(outer / "lock")
    with writing(out):
        new_parents = [parent for parent in outer.parents if not parent.exists()]
        outer.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise TvmsegError(f"another process is making {out}; wait, or choose another") from None
    is_kept = False
    try:
        for other in outer.iterdir():
            if other.is_dir() and other.name != job:
                shutil.rmtree(other)
        folder.mkdir(exist_ok=True)
        with writing(out):
            yield folder
    except BaseException as error:
        # Bad data stops a job before it has learnt anything, and must leave nothing behind.
        worth = (f"*{CHECKPOINT}", "*.onnx") if isinstance(error, TvmsegError) else ("*",)
        is_kept = job is not None and any(any(folder.rglob(pattern)) for pattern in worth)
        raise
    finally:
        if not is_kept:
            shutil.rmtree(outer, ignore_errors=True)
        lock.release()
        with suppress(OSError):  # At the first that holds something.
            for parent in new_parents:
                parent.rmdir()
