"""Runs a bundle's libmodel.a under qemu-user, inside a small static program."""

import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.devices.address import Address
from tvmseg.runtime.devices.channel import Channel
from tvmseg.runtime.devices.piped import PipedModel
from tvmseg.runtime.devices.protocol import READY, REQUEST, WITH_THREADS
from tvmseg.runtime.devices.step_counter import Block, by_function, executed_blocks
from tvmseg.runtime.static_program import link_program

WAY_OUT = "check the emulated processor's name, and use QEMU 7.2 or newer"
HARNESS_FUNCTIONS = "main", "run_call"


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
        return by_function(self.executed_blocks(tensor))

    def executed_blocks(self, tensor: np.ndarray) -> Iterator[Block]:
        """Of one call, in their order."""
        request = REQUEST.pack(0, 1) + tensor.astype(self.input.dtype).tobytes()
        blocks = executed_blocks(self._command, request, self._entry, HARNESS_FUNCTIONS)
        if not (first := next(blocks, None)):
            raise TvmsegError(f"{self.place} did not log the instructions; use QEMU 7.2 or newer")
        return chain([first], blocks)
