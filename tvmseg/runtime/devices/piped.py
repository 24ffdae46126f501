"""Calls a bundle that another program serves, as protocol.py describes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tvmseg.errors import TvmsegError
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.conversion import as_input
from tvmseg.runtime.devices.channel import Channel
from tvmseg.runtime.devices.protocol import NUMBER, REQUEST, TIMING
from tvmseg.runtime.model import Model


class PipedModel(Model):
    def __init__(self, bundle: Bundle, place: str, channel: Channel) -> None:
        """`channel` has reported that it is ready."""
        super().__init__(bundle.interface, place)
        self._channel, self._lock = channel, threading.Lock()
        _, self._refusal = bundle.interface.refusal

    def close(self) -> None:
        self._channel.close()

    def _execute(self, entry: str, inputs: np.ndarray, outputs: Sequence[np.ndarray]) -> None:
        size, statuses = sum(result.bytes for result in self.results[entry]), set[int]()
        with self._request([*self.results].index(entry), inputs) as channel:
            for number in range(len(inputs)):
                answer = channel.receive(NUMBER.size + size, self.input.bytes + size)
                statuses.update(NUMBER.unpack_from(answer))
                offset = NUMBER.size
                for result, output in zip(self.results[entry], outputs, strict=True):
                    values = np.frombuffer(answer, result.dtype, result.elements, offset)
                    output[number] = values.reshape(result.shape)
                    offset += result.bytes
        if any(statuses):
            raise TvmsegError(self._refusal)

    @contextmanager
    def _request(self, kind: int, inputs: np.ndarray) -> Iterator[Channel]:
        with self._lock:
            try:
                self._channel.send(REQUEST.pack(kind, len(inputs)), inputs.ravel().view("u1").data)
                yield self._channel
            except BaseException:
                # The rest of this answer would be taken for the next one.
                self.close()
                raise


class BoardModel(PipedModel):
    """On a real processor, whose time means something."""

    def time(self, tensors: Sequence[np.ndarray]) -> np.ndarray:
        """The microseconds of each call in about a second of them, by the board's own clock."""
        inputs = as_input(np.stack(tensors), self.encoding)
        with self._request(TIMING, inputs) as channel:
            (calls,) = NUMBER.unpack(channel.receive(NUMBER.size, inputs.nbytes))
            return np.frombuffer(channel.receive(4 * calls), np.float32)
