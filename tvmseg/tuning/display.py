"""A tuning run's progress: the best so far, and the time left."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tvmseg.progress import console, note, quiet_steps

LOG_SECONDS = 15
"""Between the lines of a log, which cannot be redrawn."""


@dataclass
class Display:
    start: float
    deadline: float
    status: str = "Starting"
    absence: str | None = None

    def __str__(self) -> str:
        minutes, seconds = divmod(max(0, round(self.deadline - monotonic())), 60)
        waiting = f"; waiting for the device: {self.absence}" if self.absence else ""
        return f"{minutes}:{seconds:02} left. {self.status}{waiting}"

    def show_absence(self, reason: str | None) -> None:
        self.absence = reason

    def __rich__(self) -> Table:
        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(self.deadline - self.start, monotonic() - self.start, width=16)
        row.add_row(bar, Text(str(self)))
        return row

    @contextmanager
    def shown(self) -> Iterator[None]:
        with quiet_steps():
            if console.is_terminal:
                # Seldom, since it takes the processor from what is being timed.
                with Live(self, console=console, refresh_per_second=1, transient=True):
                    yield
                return
            ended = threading.Event()
            threading.Thread(target=self._log, args=[ended], daemon=True).start()
            try:
                yield
            finally:
                ended.set()

    def _log(self, ended: threading.Event) -> None:
        while not ended.wait(min(LOG_SECONDS, (self.deadline - self.start) / 4)):
            note(str(self))
