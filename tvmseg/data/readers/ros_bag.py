"""The nav_msgs/OccupancyGrid messages of a ROS 1 or ROS 2 bag. Their masks are such a bag too."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tvmseg.data.occupancy_map import OccupancyMap, cells_inside
from tvmseg.data.readers.reader import Reader, Source
from tvmseg.data.readers.ros_bag_format import METADATA, METADATA_KEY, SUFFIXES, Bag
from tvmseg.data.readers.ros_bag_grids import ROS, GridState, Moment, reading_bag, replay
from tvmseg.data.readers.sources import is_listed
from tvmseg.data.recording import Frame, Part, Recording, Save, result_path
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing

METADATA_START_BYTES = 4096
TOPIC_LETTERS = 80


@dataclass(frozen=True, eq=False, kw_only=True)
class BagMap(OccupancyMap):
    state: GridState
    """Without its data: what the mask's message copies."""

    @staticmethod
    def of(state: GridState) -> "BagMap":
        values = ROS.decode(np.flipud(state.message.data))  # A message starts at the bottom row.
        envelope = replace(state, message=replace(state.message, data=None))
        return BagMap(values, state.resolution, state=envelope)


def open_bag(source: Source, model: Preprocessing | None) -> Part:
    path = source.path
    with reading_bag(path):
        bag = Bag.at(path)
    # A bag's index has no sizes, so this takes a pass over the grids.
    index = [(s.moment, s.since, s.message.data.shape, s.resolution) for s in replay(bag)]
    if not index:
        raise TvmsegError(
            f"{path} holds no nav_msgs/OccupancyGrid message; record a map's or a costmap's topic"
        )
    frames = [
        Frame(f"{source.row_name(row, len(index))}-{_label(moment.topic)}", str(path), shape, size)
        for row, (moment, _, shape, size) in enumerate(index)
    ]
    read = partial(_read, bag, [(moment, since) for moment, since, *_ in index])
    files = sorted(filter(is_listed, path.iterdir())) if path.is_dir() else []
    companions = tuple(filter(Path.is_file, files))
    return Part(path, "maps", BagMap, frames, read, companions, partial(_saver, bag, source.name))


def _label(topic: str) -> str:
    """For a file's name."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", topic))[-TOPIC_LETTERS:]


def _read(
    bag: Bag, index: Sequence[tuple[Moment, int]], numbers: Sequence[int]
) -> Iterator[BagMap]:
    states = replay(bag, start=min((index[number][1] for number in numbers), default=0))
    for number in numbers:
        state = next((each for each in states if each.moment == index[number][0]), None)
        if state is None:
            raise TvmsegError(f"{bag.path} changed while it was read; run the command again")
        yield BagMap.of(state)


@contextmanager
def _saver(bag: Bag, name: str, folder: Path) -> Iterator[Save]:
    path = result_path(folder, name, f"mask{bag.ending}")
    with bag.write_alike(path) as write:

        def save(frame: Frame, recording: Recording, mask: np.ndarray) -> Path:
            assert isinstance(recording, BagMap)
            state, data = recording.state, np.flipud(cells_inside(mask, frame)) * np.int8(ROS.full)
            message = replace(state.message, data=data.ravel())
            write(state.moment.topic, state.offer, state.moment.time, message)
            return path

        yield save


def _ros2_bag(folder: Path) -> list[Path] | None:
    if not (folder / METADATA).is_file():
        return None
    with (folder / METADATA).open("rb") as file:
        return [folder] if METADATA_KEY.encode() in file.read(METADATA_START_BYTES) else None


READER = Reader(tuple(SUFFIXES.values()), "nav_msgs/OccupancyGrid messages", open_bag, _ros2_bag)
