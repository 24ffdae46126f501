"""Counts the instructions (on Hexagon, packets) that a program executes under qemu-user."""

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence

# QEMU logs each block of code that it enters; these make every block one instruction.
# The option changed its name in QEMU 8.1.
LOGGING = {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1", "QEMU_LOG": "exec,nochain"}


def count_steps(
    command: Sequence[str], request: bytes, entry: str, callers: Sequence[str]
) -> Counter[str]:
    """The steps, by function, from one whose name starts with `entry` until one of `callers`.

    `command` starts with the emulator, and reads `request`. Code in shared libraries counts under
    the empty name. The result is empty if the program fails.
    """
    counts: Counter[bytes] = Counter()
    start, stops = entry.encode(), {f"{name}\n".encode() for name in callers}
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
            inside = False
            for line in process.stderr or ():
                function = line.rpartition(b"] ")[2]
                if not inside:
                    inside = function.startswith(start)
                if inside := inside and function not in stops:
                    counts[function] += 1
    if process.returncode:
        return Counter()
    return Counter({name.decode().strip(): count for name, count in counts.items()})
