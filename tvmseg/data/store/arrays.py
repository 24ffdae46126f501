"""The Zarr arrays of a store, a chunk at a time.

Chunks go through Zarr's codecs but not through its arrays, which take a missing chunk for fill
values and would cost more than the decompression.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tvmseg.data.readers.reader import extra
from tvmseg.data.store.header import KEY, METADATA, Header, damaged
from tvmseg.files import move_files

ZSTD = {"level": 3, "checksum": False}
CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class StoreArray:
    """It is chunked along its first axis alone."""

    store: Path
    name: str
    dtype: str
    chunk_shape: tuple[int, ...]

    def blank_chunk(self) -> np.ndarray:
        return np.zeros(self.chunk_shape, self.dtype)

    def key(self, chunk: int) -> str:
        return f"{self.name}/c.{chunk}" + ".0" * (len(self.chunk_shape) - 1)

    def describe(self, rows: int, staging: Path) -> None:
        """Write the metadata by which any Zarr library reads it."""
        zarr = extra("zarr", "scale", f"the store {self.store}")
        files: dict[str, Any] = {}
        zarr.create_array(
            files,
            shape=(rows, *self.chunk_shape[1:]),
            dtype=self.dtype,
            chunks=self.chunk_shape,
            filters=None,
            serializer=zarr.codecs.BytesCodec(endian="little"),
            compressors=(zarr.codecs.ZstdCodec(**ZSTD), zarr.codecs.Crc32cCodec()),
            chunk_key_encoding={"name": "default", "separator": "."},
            attributes={KEY: self.name},
            zarr_format=3,
        )
        self._put(f"{self.name}/{METADATA}", files[METADATA].to_bytes(), staging)

    def write(self, chunk: int, values: np.ndarray, staging: Path) -> int:
        """Returns the chunk's checksum."""
        packed = self._codec("zstd", **ZSTD).encode(values)
        encoded = bytes(self._codec("crc32c").encode(packed))
        self._put(self.key(chunk), encoded, staging)
        return _checksum(encoded)

    def read(self, chunk: int, checksum: int | None, out: np.ndarray | None = None) -> np.ndarray:
        """Reusing `out` saves the page faults of new memory."""
        packed = self.checked(chunk, checksum)
        try:
            return self._codec("zstd", **ZSTD).decode(packed, out)
        except (RuntimeError, ValueError) as error:
            raise damaged(self.store, f"{self.key(chunk)} does not fit {METADATA}") from error

    def checked(self, chunk: int, checksum: int | None) -> np.ndarray:
        """The compressed bytes. `checksum` tells a sound chunk that belongs somewhere else."""
        key, codec = self.key(chunk), self._codec("crc32c")
        try:
            encoded = (self.store / key).read_bytes()
            packed = codec.decode(encoded)
        except OSError as error:
            raise damaged(self.store, f"{key}: {error.strerror}") from error
        except (RuntimeError, ValueError) as error:
            raise damaged(self.store, f"{key} fails its checksum") from error
        if checksum not in (None, _checksum(encoded)):
            raise damaged(self.store, f"{key} is not the chunk that was written")
        return packed

    def _codec(self, name: str, **settings: object) -> Any:
        numcodecs = extra("numcodecs", "scale", f"the store {self.store}")
        return numcodecs.get_codec({"id": name, **settings})

    def _put(self, key: str, content: bytes, staging: Path) -> None:
        # Without parents: once the run's staging folder is gone, a straggler cannot write.
        (staging / self.name).mkdir(exist_ok=True)
        (staging / key).write_bytes(content)
        move_files([key], staging, self.store)


def sample_arrays(store: Path, header: Header) -> tuple[StoreArray, ...]:
    types = {"tensors": "<f4", "truths": "bool", "labelled": "bool"}
    return tuple(
        StoreArray(store, name, dtype, header.chunk_shape) for name, dtype in types.items()
    )


def _checksum(encoded: bytes) -> int:
    return int.from_bytes(encoded[-CHECKSUM_BYTES:], "little")
