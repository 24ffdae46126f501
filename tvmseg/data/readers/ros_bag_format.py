"""What differs between a ROS 1 bag and a ROS 2 bag, behind one interface."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import yaml

from tvmseg.data.readers.reader import extra
from tvmseg.errors import TvmsegError

GRID, UPDATE = "nav_msgs/msg/OccupancyGrid", "map_msgs/msg/OccupancyGridUpdate"
UPDATE_FIELDS = "std_msgs/Header header\nint32 x\nint32 y\nuint32 width\nuint32 height\nint8[] data"
METADATA, METADATA_KEY = "metadata.yaml", "rosbag2_bagfile_information"
SUFFIXES = {"ros1": ".bag", "sqlite3": ".db3", "mcap": ".mcap"}
OLDEST_WRITABLE_VERSION = 8
URI_SYNTAX = re.compile(r"[?#]|%[0-9a-fA-F]{2}")
Write: TypeAlias = Callable[[str, Any, int, Any], None]
"""Takes a topic, its latching or QoS as rosbags has them, a time in nanoseconds, and a grid."""


@dataclass(frozen=True)
class Bag:
    path: Path
    storage: str
    """A key of SUFFIXES."""

    @staticmethod
    def at(path: Path) -> "Bag":
        if not path.is_dir():
            name = path.name.lower()
            return Bag(path, next(key for key, end in SUFFIXES.items() if name.endswith(end)))
        metadata = yaml.safe_load((path / METADATA).read_bytes())
        return Bag(path, metadata[METADATA_KEY]["storage_identifier"])

    @property
    def is_ros1(self) -> bool:
        return self.storage == "ros1"

    def reader(self) -> Any:
        self._check_path(self.path)
        return self._library().Reader(self.path)

    def decode(self, data: bytes, kind: str) -> Any:
        types = _types(self.is_ros1)
        return (types.deserialize_ros1 if self.is_ros1 else types.deserialize_cdr)(data, kind)

    @property
    def ending(self) -> str:
        """Of the name of another bag like this one."""
        return "" if self.path.is_dir() else SUFFIXES[self.storage]

    @contextmanager
    def write_alike(self, path: Path) -> Iterator[Write]:
        """A new bag of grids, of this one's kind and storage."""
        types, connections = _types(self.is_ros1), {}
        encode = types.serialize_ros1 if self.is_ros1 else types.serialize_cdr
        # rosbags writes a ROS 2 bag only as a folder.
        is_unwrapped = not self.is_ros1 and bool(self.ending)
        written = path.with_suffix("") if is_unwrapped else path
        with self._writer(written) as writer:

            def write(topic: str, offer: Any, time: int, grid: Any) -> None:
                if (key := (topic, repr(offer))) not in connections:
                    options = offer._asdict()
                    connections[key] = writer.add_connection(
                        topic, GRID, typestore=types, **options
                    )
                writer.write(connections[key], time, encode(grid, GRID))

            yield write
        if is_unwrapped:
            (written / path.name).replace(path)
            (written / METADATA).unlink()
            written.rmdir()

    def _writer(self, path: Path) -> Any:
        library = self._library()
        if self.is_ros1:
            return library.Writer(path)
        self._check_path(path)
        plugin = library.StoragePlugin[self.storage.upper()]
        return library.Writer(path, version=OLDEST_WRITABLE_VERSION, storage_plugin=plugin)

    def _library(self) -> ModuleType:
        return extra("rosbags.rosbag1" if self.is_ros1 else "rosbags.rosbag2", "formats", self.path)

    def _check_path(self, path: Path) -> None:
        """rosbags gives SQLite the path as a URI, unescaped, which would name another file."""
        if self.storage == "sqlite3" and (found := URI_SYNTAX.search(str(path))):
            raise TvmsegError(
                f"{path} has {found[0]!r} in its path, which a .db3 bag cannot; use another name"
            )


@cache
def _types(is_ros1: bool) -> Any:
    """Both messages are alike in every distribution, so a bag need not hold their definitions."""
    typesys = extra("rosbags.typesys", "formats", "a bag")
    types = typesys.get_typestore(
        typesys.Stores.ROS1_NOETIC if is_ros1 else typesys.Stores.ROS2_HUMBLE
    )
    types.register(typesys.get_types_from_msg(UPDATE_FIELDS, UPDATE))
    return types
