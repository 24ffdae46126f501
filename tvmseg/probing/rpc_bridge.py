"""A program that runs the probe on a TVM RPC server, and prints what the probe itself would."""

import hashlib
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from tvmseg.errors import TvmsegError
from tvmseg.probing.findings import REPORT_BYTES
from tvmseg.runtime.devices.address import Address
from tvmseg.runtime.devices.protocol import CONNECTED, READY, STARTED
from tvmseg.runtime.devices.rpc_bridge import connect, main, tvm  # TVM, without PyTorch.


def _serve(address: Address, folder: str, answers: BinaryIO) -> None:
    def answer(data: bytes) -> None:
        answers.write(data)
        answers.flush()

    answer(STARTED + b"\n")
    session = connect(address)
    answer(CONNECTED + b"\n")
    report = tvm.runtime.empty((REPORT_BYTES,), "uint8", session.cpu())
    _load(session, Path(folder))["probe"](report)
    answer(READY + b"\n" + report.numpy().tobytes())


def _load(session: tvm.rpc.RPCSession, folder: Path) -> tvm.runtime.Module:
    """A server does not tell its architecture, but it loads only that one's library."""
    for library in map(Path.read_bytes, sorted(folder.glob("*.so"))):
        name = f"{hashlib.sha256(library).hexdigest()[:16]}.so"
        session.upload(bytearray(library), name)
        try:
            return session.load_module(name)
        except Exception as error:
            if name not in str(error):
                raise
        finally:
            with suppress(Exception):
                session.remove(name)
    raise TvmsegError(
        "the server loads no library for x86-64, AArch64 or ARMv7 Linux; "
        "check that it is one of those, and that its folder is not mounted noexec"
    )


if __name__ == "__main__":
    main(_serve, *sys.argv[1:])
