"""A child process's pipes, on which no wait outlasts its deadline."""

import os
import selectors
import signal
import subprocess
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import IO, NoReturn

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.devices.protocol import COMPLAINT, READY

SLOWEST_LINK = 200_000
"""In bytes a second. Buffers hide a transfer's progress, so it gets this much more time."""
CHUNK_BYTES = 1 << 20
LONGEST_GREETING = 1 << 20
CLOSING_SECONDS = 2


class Channel:
    def __init__(
        self, command: Sequence[str], place: str, patience: float | None, way_out: str
    ) -> None:
        """`patience` is the longest silence, in seconds. `way_out` ends the error messages, until
        the program is ready."""
        self._place, self._patience, self._way_out = place, patience, way_out
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=self._errors)
        assert self._process.stdin and self._process.stdout
        self._sink, self._source = self._process.stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(self._sink, False)
        self._unsent, self._received = deque[memoryview](), bytearray()
        self.close = weakref.finalize(self, _end, self._process, self._errors)

    def send(self, *parts: bytes | memoryview) -> None:
        """The data leaves while the answer is awaited, so that neither pipe can fill for good."""
        if not self.close.alive:
            raise TvmsegError(f"the connection to {self._place} is closed; open it again")
        self._unsent.extend(map(memoryview, filter(len, parts)))

    def receive(self, size: int, transfer_bytes: int = 0) -> bytearray:
        """`transfer_bytes` is how much has to cross the network before the answer is whole."""
        self._pump(lambda: len(self._received) >= size, self._allowed(transfer_bytes))
        answer = self._received[:size]
        del self._received[:size]
        return answer

    def expect(self, stage: bytes, transfer_bytes: int = 0, *, is_local: bool = False) -> str:
        """The rest of the line that reports `stage`. A login script's chatter is skipped."""

        def is_reported() -> bool:
            if len(self._received) > LONGEST_GREETING:
                self._fail("it prints without end")
            return b"\n" in self._received.partition(stage)[2]

        self._pump(is_reported, None if is_local else self._allowed(transfer_bytes))
        line, _, self._received = self._received.partition(stage)[2].partition(b"\n")
        if stage == READY:
            self._way_out = "check its power, its memory and its link, and restart any server on it"
        return line.decode(errors="replace").strip()

    def _allowed(self, transfer_bytes: int) -> float | None:
        return self._patience and self._patience + transfer_bytes // SLOWEST_LINK

    def _pump(self, is_done: Callable[[], bool], seconds: float | None) -> None:
        start = monotonic()
        with selectors.PollSelector() as selector:
            selector.register(self._source, selectors.EVENT_READ)
            if self._unsent:
                selector.register(self._sink, selectors.EVENT_WRITE)
            while not is_done():
                left = seconds and seconds - (monotonic() - start)
                if left is not None and left <= 0:
                    self._process.terminate()
                    self._fail(f"no answer in {seconds:g} s", ", or raise ?timeout=")
                for key, _ in selector.select(left):
                    if key.fd == self._source:
                        self._read()
                    elif not self._write():
                        selector.unregister(self._sink)

    def _read(self) -> None:
        if not (chunk := os.read(self._source, CHUNK_BYTES)):
            self._report_exit()
        self._received += chunk

    def _write(self) -> bool:
        """Whether there is more to write."""
        try:
            part = self._unsent.popleft()
            if rest := part[os.write(self._sink, part[:CHUNK_BYTES]) :]:
                self._unsent.appendleft(rest)
        except BrokenPipeError:  # Its end shows on the other pipe.
            self._unsent.clear()
        return bool(self._unsent)

    def _report_exit(self) -> NoReturn:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSING_SECONDS)
        self._errors.seek(0)
        lines = [line for line in self._errors.read().decode(errors="replace").splitlines() if line]
        if ours := [line for line in lines if line.startswith(COMPLAINT) and "; " in line]:
            self.close()
            raise TvmsegError(f"{self._place}: {ours[-1].removeprefix(COMPLAINT)}")
        status = self._process.returncode or 0
        ending = signal.strsignal(-status) if status < 0 else f"it ended with status {status}"
        self._fail(first_line(lines[-1]) if lines else str(ending))

    def _fail(self, reason: str, more: str = "") -> NoReturn:
        self.close()
        raise TvmsegError(f"cannot run code on {self._place} ({reason}); {self._way_out}{more}")


def _end(process: "subprocess.Popen[bytes]", errors: IO[bytes]) -> None:
    """The end of its input lets the program clean up on the board."""
    with errors, process:
        assert process.stdin and process.stdout
        process.stdin.close()
        process.stdout.close()
        try:
            process.wait(CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
