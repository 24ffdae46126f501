"""Calls a bundle on this machine in a process of its own, which may crash.

A new process also gets new pages, whose places in the caches move a time by several per cent.
"""

import io
import signal
import subprocess
import sys

import numpy as np

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.local import load
from tvmseg.runtime.model import Outputs


def call_isolated(bundle: Bundle, tensor: np.ndarray) -> Outputs:
    command = sys.executable, "-P", "-m", __name__, str(bundle.folder)
    done = subprocess.run(command, input=tensor.tobytes(), capture_output=True)
    if done.returncode < 0:
        raise TvmsegError(str(signal.strsignal(-done.returncode)))
    if done.returncode:
        raise TvmsegError(first_line(done.stderr.decode().strip().rpartition("\n")[2]))
    return tuple(np.load(io.BytesIO(done.stdout)).values())


if __name__ == "__main__":
    model, answer = load(sys.argv[1]), io.BytesIO()
    source = np.frombuffer(sys.stdin.buffer.read(), model.input.dtype).reshape(model.input.shape)
    np.savez(answer, *model.outputs(source))
    sys.stdout.buffer.write(answer.getvalue())
