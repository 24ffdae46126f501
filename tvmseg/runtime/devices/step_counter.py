"""Counts the instructions (on Hexagon, packets) that a program executes under qemu-user."""

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, takewhile

# QEMU logs each block of code when it translates it, with a rule for every instruction, and then
# in one line whenever it enters it.
# Only a log that is named is buffered.
LOGGING = {"QEMU_LOG": "op,exec,nochain", "QEMU_LOG_FILENAME": "/dev/stderr"}
TRANSLATION, INSTRUCTION, ENTRY = b"OP:", b" ----", b"Trace"
Block = tuple[str, int]
"""Its function, and its steps. Code in shared libraries has the empty name."""


def executed_blocks(
    command: Sequence[str], request: bytes, entry: str, callers: Sequence[str]
) -> Iterator[Block]:
    """From a function whose name starts with `entry` until one of `callers`.

    `command` starts with the emulator, and reads `request`. There are none if it fails before.
    """
    with tempfile.TemporaryFile() as source:
        source.write(request)
        source.seek(0)
        with subprocess.Popen(
            command,
            env=os.environ | LOGGING,
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as process:
            blocks = _blocks(process.stderr or ())
            inside = dropwhile(lambda block: not block[0].startswith(entry), blocks)
            yield from takewhile(lambda block: block[0] not in callers, inside)
            process.kill()


def by_function(blocks: Iterable[Block]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for function, steps in blocks:
        counts[function] += steps
    return counts


def _blocks(log: Iterable[bytes]) -> Iterator[Block]:
    known: dict[bytes, Block] = {}
    steps = 0
    for line in log:
        if line.startswith(ENTRY):
            if steps:
                known[line], steps = (line.rpartition(b"] ")[2].decode().strip(), steps), 0
            yield known[line]
        elif line.startswith(TRANSLATION):
            steps = 0
        else:
            steps += line.startswith(INSTRUCTION)
