"""A program that answers protocol.py's requests through a TVM RPC session."""

import os
import re
import select
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from tvmseg.errors import TvmsegError, first_line
from tvmseg.runtime.bundle import LIBRARY, Bundle
from tvmseg.runtime.devices import protocol
from tvmseg.runtime.devices.address import Address, parse_address
from tvmseg.runtime.interface import Status, TensorSpec

# TVM would import PyTorch, which takes over a second. This process has no use for it.
sys.modules.setdefault("torch", None)  # type: ignore[arg-type]

import tvm.rpc  # noqa: E402

TIMED_SECONDS = 1.0
MOST_REPEATS = 512


class RemoteBundle:
    def __init__(self, session: tvm.rpc.RPCSession, bundle: Bundle) -> None:
        self.interface, self.device = bundle.interface, session.cpu()
        self.module = _load(session, bundle)

        def empty(spec: TensorSpec) -> tvm.runtime.Tensor:
            return tvm.runtime.empty(spec.shape, spec.dtype, self.device)

        self.input = empty(self.interface.input)
        self.entries = [
            (self.module[name], [*map(empty, results)])
            for name, results in self.interface.results.items()
        ]

    def call(self, entry: int, tensor: np.ndarray) -> bytes:
        function, outputs = self.entries[entry]
        status = Status.OK
        try:
            function(self.input.copyfrom(tensor), *outputs)
        except Exception as error:  # Its type does not survive every server.
            status, message = self.interface.refusal
            if message not in str(error):
                raise
        return protocol.NUMBER.pack(status) + b"".join(each.numpy().tobytes() for each in outputs)

    def time(self, tensors: list[np.ndarray]) -> bytes:
        """TVM's timer repeats one input, so each input gets its share of the time in turn."""

        def seconds(tensor: np.ndarray, calls: int) -> list[float]:
            timer = self.module.time_evaluator("run", self.device, number=1, repeat=calls)
            return list(timer(self.input.copyfrom(tensor), *self.entries[0][1]).results)

        affordable = TIMED_SECONDS / max(seconds(tensors[0], 1)[0], 1e-9)
        chosen = tensors[: max(1, int(affordable))]
        repeats = int(np.clip(affordable / len(chosen), 1, MOST_REPEATS))
        times = 1e6 * np.concatenate([seconds(tensor, repeats) for tensor in chosen])
        return protocol.NUMBER.pack(len(times)) + times.astype(np.float32).tobytes()


def connect(address: Address) -> tvm.rpc.RPCSession:
    assert address.port
    if address.kind == "rpc":
        try:
            return tvm.rpc.connect(address.host, address.port, address.key)
        except Exception as error:
            if "matches key" in str(error):
                raise TvmsegError(
                    "the server does not take this key; add its own as rpc://HOST:PORT/KEY or, "
                    "if it belongs to a tracker, use tracker://HOST:PORT/KEY"
                ) from error
            raise TvmsegError(
                f"no TVM RPC server answers ({_reason(error)}); check the address, and start one"
            ) from error
    try:
        # TVM would try a closed port again for a minute.
        socket.create_connection((address.host, address.port)).close()
        tracker = tvm.rpc.connect_tracker(address.host, address.port)
        servers = tracker.summary()["server_info"]
    except (OSError, RuntimeError) as error:
        raise TvmsegError(
            f"no TVM RPC tracker answers ({_reason(error)}); check the address, and start one"
        ) from error
    keys = sorted({server["key"].partition(":")[2] for server in servers})
    if address.key not in keys:
        way_out = f"choose one of {', '.join(keys)}" if keys else "start a server with that key"
        raise TvmsegError(f"the tracker has no board with the key {address.key!r}; {way_out}")
    return tracker.request(address.key)


def _load(session: tvm.rpc.RPCSession, bundle: Bundle) -> tvm.runtime.Module:
    # A server that outlives its sessions would know an older library by a fixed name.
    name = f"{bundle.fields['sha256'][LIBRARY][:16]}.so"
    session.upload(bytearray(bundle.read(LIBRARY)), name)
    try:
        return session.load_module(name)
    except Exception as error:
        if name not in str(error):
            raise
        target = bundle.fields["target"]
        raise TvmsegError(
            f"the bundle is compiled for {target['name']} ({target['triple']}), which the server "
            f"cannot load ({_reason(error).rpartition(name)[2].strip(': ')}); "
            "compile it with that board's --target"
        ) from error
    finally:
        with suppress(Exception):
            session.remove(name)


def _reason(error: Exception) -> str:
    """TVM puts the server's traceback and the name of its check before the cause."""
    last = (str(error).strip().splitlines() or [type(error).__name__])[-1]
    return first_line(re.sub(r"^(\w+Error: )*(Check failed: .*? is false: )?", "", last), 500)


def _serve(address: Address, folder: str, answers: BinaryIO) -> None:
    bundle, requests = Bundle.open(folder), sys.stdin.buffer

    def answer(data: bytes) -> None:
        answers.write(data)
        answers.flush()

    def next_input() -> np.ndarray:
        source = bundle.interface.input
        return np.frombuffer(requests.read(source.bytes), source.dtype).reshape(source.shape)

    answer(protocol.STARTED + b"\n")
    session = connect(address)
    answer(protocol.CONNECTED + b"\n")
    remote = RemoteBundle(session, bundle)
    answer(protocol.READY + b"\n")
    while header := requests.read(protocol.REQUEST.size):
        entry, count = protocol.REQUEST.unpack(header)
        if entry == protocol.TIMING:
            answer(remote.time([next_input() for _ in range(count)]))
        else:
            for _ in range(count):
                answer(remote.call(entry, next_input()))


def _exit_when_abandoned(answers: BinaryIO) -> None:
    """The deadlines are the parent's. Without it, a silent server would hold us for good."""
    pipe = select.poll()
    pipe.register(answers, 0)
    pipe.poll()
    os._exit(0)


def main(serve: Callable[[Address, str, BinaryIO], None], address: str, folder: str) -> None:
    # Whatever TVM prints must stay out of the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    threading.Thread(target=_exit_when_abandoned, args=(answers,), daemon=True).start()
    try:
        serve(parse_address(address), folder, answers)
    except Exception as error:
        reason = _reason(error)
        # Our messages, and those of the bundle's code, name a way out. TVM's do not.
        is_ours = isinstance(error, TvmsegError) or reason.startswith("the ")
        print(protocol.COMPLAINT * is_ours + reason, file=sys.stderr, flush=True)
        # TVM's destructors would talk to a server that may be gone.
        os._exit(1)


if __name__ == "__main__":
    main(_serve, *sys.argv[1:])
