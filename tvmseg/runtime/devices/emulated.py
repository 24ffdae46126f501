"""Runs a bundle's libmodel.a under qemu-user, inside a small static program."""

import os
import shutil
import subprocess
import tempfile
import weakref
from collections import Counter
from pathlib import Path

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.devices.address import Address
from tvmseg.runtime.devices.channel import Channel
from tvmseg.runtime.devices.piped import PipedModel
from tvmseg.runtime.devices.protocol import READY, REQUEST, WITH_THREADS
from tvmseg.runtime.static_program import link_program

WAY_OUT = "check the emulated processor's name, and use QEMU 7.2 or newer"
HARNESS_FUNCTIONS = b"main\n", b"run_call\n"


class EmulatedModel(PipedModel):
    def __init__(self, bundle: Bundle, address: Address) -> None:
        target = bundle.manifest.target
        if target.emulator is None:
            lacking = ", ".join(target.missing_here)
            raise TvmsegError(
                f"cannot execute {target.name} code: "
                + (f"this machine lacks {lacking} and " if lacking else "")
                + "the target has no emulator; give such a processor as --device"
            )
        program = shutil.which(target.emulator.program)
        if program is None:
            raise TvmsegError(
                f"cannot execute {target.name} code without {target.emulator.program}; "
                "install it with `sudo apt-get install qemu-user`"
            )
        folder = Path(tempfile.mkdtemp(prefix="tvmseg-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        harness = link_program("harness", bundle, folder)
        self._command = [program, "-cpu", address.cpu or target.emulator.cpu, str(harness)]
        self._entry = f"{bundle.manifest.prefix}_run"
        place = target.emulator.program + (f" as {address.cpu}" if address.cpu else "")
        channel = Channel([*self._command, WITH_THREADS], place, None, WAY_OUT)
        channel.expect(READY)
        super().__init__(bundle, place, channel)

    def count_steps(self, tensor: np.ndarray) -> Counter[str]:
        """The instructions (on Hexagon, packets) of one call, by the function that has them."""
        self(tensor)  # Whatever can go wrong is reported by an ordinary call.
        # QEMU logs each block of code that it enters; these make every block one instruction.
        # The option changed its name in QEMU 8.1.
        logging = {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1", "QEMU_LOG": "exec,nochain"}
        counts: Counter[bytes] = Counter()
        entry = self._entry.encode()
        with tempfile.TemporaryFile() as source:
            source.write(REQUEST.pack(0, 1) + tensor.astype(self.input.dtype).tobytes())
            source.seek(0)
            with subprocess.Popen(
                self._command,
                env=os.environ | logging,
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            ) as process:
                inside = False
                for line in process.stderr or ():
                    function = line.rpartition(b"] ")[2]
                    if not inside:
                        inside = function.startswith(entry)
                    if inside := inside and function not in HARNESS_FUNCTIONS:
                        counts[function] += 1
        if process.returncode or not counts:
            raise TvmsegError(f"{self.place} did not log the instructions; use QEMU 7.2 or newer")
        return Counter({name.decode().strip(): count for name, count in counts.items()})
