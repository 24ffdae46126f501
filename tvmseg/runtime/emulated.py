"""Runs a bundle's libmodel.a under qemu-user, inside a small static program."""

import os
import shutil
import subprocess
import tempfile
import weakref
from collections import Counter
from pathlib import Path

import numpy as np

from tvmseg.errors import TvmsegError, first_line
from tvmseg.progress import working
from tvmseg.runtime.bundle import ARCHIVE, HEADER, Bundle
from tvmseg.runtime.manifest import NOT_FINITE
from tvmseg.runtime.model import Model
from tvmseg.toolchain import c_compiler, zig

HARNESS = Path(__file__).with_name("harness.c")
INPUT_NOT_FINITE = 1
"""As in model.h."""


class EmulatedModel(Model):
    def __init__(self, bundle: Bundle) -> None:
        manifest, target = bundle.manifest, bundle.manifest.target
        if target.emulator is None:
            raise TvmsegError(
                f"cannot execute {target.name} code: this machine lacks "
                f"{', '.join(target.missing_here)} and the target has no emulator; "
                "run this on such a processor"
            )
        program = shutil.which(target.emulator.program)
        if program is None:
            raise TvmsegError(
                f"cannot execute {target.name} code without {target.emulator.program}; "
                "install it with `sudo apt-get install qemu-user`"
            )
        super().__init__(
            manifest.inputs[0], manifest.outputs[0], manifest.scores, target.emulator.program
        )
        self._folder = Path(tempfile.mkdtemp(prefix="tvmseg-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        for path in (bundle.file(ARCHIVE), bundle.file(HEADER), HARNESS):
            shutil.copy(path, self._folder)
        with working(f"Linking for {target.architecture} (about a minute the first time)"):
            arguments = "-static", HARNESS.name, ARCHIVE, "-lm", "-o", "harness"
            zig(*c_compiler(target), *arguments, folder=self._folder)
        self._command = [program, "-cpu", target.emulator.cpu, "./harness"]

    def count_steps(self, tensor: np.ndarray) -> Counter[str]:
        """The instructions (on Hexagon, packets) of one call, by the function that has them."""
        # QEMU logs each block of code that it enters; these make every block one instruction.
        # The option changed its name in QEMU 8.1.
        logging = {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1", "QEMU_LOG": "exec,nochain"}
        counts: Counter[bytes] = Counter()
        with tempfile.TemporaryFile() as source:
            source.write(tensor.astype(np.float32).tobytes())
            source.seek(0)
            with subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=os.environ | logging,
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            ) as process:
                inside = False
                for line in process.stderr or ():
                    function = line.rpartition(b"] ")[2]
                    inside = function != b"main\n" and (inside or function == b"tvmseg_run\n")
                    if inside:
                        counts[function] += 1
        self._check(process.returncode, b"")
        return Counter({name.decode().strip(): count for name, count in counts.items()})

    def _execute(self, entry: str, inputs: np.ndarray, outputs: np.ndarray) -> None:
        done = subprocess.run(
            [*self._command, entry], cwd=self._folder, input=inputs.tobytes(), capture_output=True
        )
        self._check(done.returncode, done.stderr)
        if len(done.stdout) != outputs.nbytes:
            raise TvmsegError(f"{self.place} gave no result; check that it is the real qemu-user")
        outputs[...] = np.frombuffer(done.stdout, outputs.dtype).reshape(outputs.shape)

    def _check(self, status: int, complaint: bytes) -> None:
        # QEMU's own failures exit with 1 too, but say why.
        if status == INPUT_NOT_FINITE and not complaint:
            raise TvmsegError(NOT_FINITE)
        if status:
            reason = first_line(complaint.decode(errors="replace") or f"status {status}")
            raise TvmsegError(
                f"the bundle's code did not run under {self.place} ({reason}); "
                "check the target's emulator, and use QEMU 7.2 or newer"
            )
