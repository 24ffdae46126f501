"""Replay a bag's occupancy grids, with their updates applied."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tvmseg.data.occupancy_map import check_map_shape
from tvmseg.data.readers.reader import reading
from tvmseg.data.readers.ros_bag_format import GRID, UPDATE, Bag
from tvmseg.encodings import BYTE_GRIDS
from tvmseg.errors import TvmsegError

UPDATES = "_updates"
"""It follows a grid's topic in the name of the topic that patches it."""
ROS = BYTE_GRIDS["ros"]


class Moment(NamedTuple):
    """It tells one state of a bag's grids from the others, wherever a replay starts."""

    topic: str
    time: int
    """The bag's, in nanoseconds."""
    repeat: int


@dataclass(frozen=True, eq=False)
class GridState:
    """A topic's grid after one message."""

    moment: Moment
    since: int
    """A replay from this time reaches the same state."""
    offer: Any
    """The publisher's latching or QoS."""
    message: Any
    """An OccupancyGrid whose data has two axes. The topic's next update overwrites that."""

    @property
    def resolution(self) -> float:
        """The decimal that the publisher meant: 0.05, and not 0.05000000074."""
        return float(str(np.float32(self.message.info.resolution)))


def reading_bag(path: Path) -> AbstractContextManager[None]:
    # On a damaged bag, rosbags lets assertions and its decompressors' and SQLite's errors through.
    return reading(path, "a ROS bag", (Exception,))


def replay(bag: Bag, start: int | None = None) -> Iterator[GridState]:
    """A state for each grid and each update. It holds one grid for each topic."""
    latest: dict[str, GridState] = {}
    repeats = Counter[tuple[str, int]]()
    for connection, time, message in _messages(bag, start):
        is_whole = connection.msgtype == GRID
        topic = connection.topic if is_whole else connection.topic.removesuffix(UPDATES)
        moment = Moment(topic, time, repeats[topic, time])
        repeats[topic, time] += 1
        what = f"the message on {connection.topic!r} at {time / 1e9:.3f} s in {bag.path}"
        if is_whole:
            latest[topic] = GridState(moment, time, connection.ext, _whole(message, what))
        elif old := latest.get(topic):
            patched = _patched(old.message, message, what)
            latest[topic] = GridState(moment, min(old.since, time), old.offer, patched)
        elif start is None:
            raise TvmsegError(
                f"{what} updates a grid that has not come yet; record {topic!r} too, "
                "or filter such updates out of the bag"
            )
        else:
            continue  # Its grid lies before `start`, so it was not asked for.
        yield latest[topic]


def _messages(bag: Bag, start: int | None) -> Iterator[tuple[Any, int, Any]]:
    with reading_bag(bag.path), bag.reader() as reader:
        wanted = [each for each in reader.connections if each.msgtype in (GRID, UPDATE)]
        listed, found = sum(each.msgcount for each in wanted), 0
        # To rosbags, no connections means all of them.
        for connection, time, data in reader.messages(wanted, start) if wanted else ():
            found += 1
            yield connection, time, bag.decode(data, connection.msgtype)
        if start is None and found < listed:
            raise TvmsegError(
                f"{bag.path} lists {listed:,} grids, but only {found:,} can be read; reindex it"
            )


def _whole(grid: Any, what: str) -> Any:
    shape, resolution = (grid.info.height, grid.info.width), grid.info.resolution
    check_map_shape(shape, what)
    if not 0 < resolution < math.inf:
        raise TvmsegError(f"{what} has a resolution of {resolution:g}; give metres above 0")
    return replace(grid, data=_cells(grid.data, shape, what).copy())


def _patched(grid: Any, update: Any, what: str) -> Any:
    cells = _cells(update.data, (update.height, update.width), what)
    area = grid.data[update.y : update.y + update.height, update.x : update.x + update.width]
    if min(update.x, update.y) < 0 or area.shape != cells.shape:
        raise TvmsegError(
            f"{what} updates cells outside its grid of {grid.info.width}×{grid.info.height}; "
            "filter it out of the bag"
        )
    area[:] = cells
    header = replace(update.header, frame_id=update.header.frame_id or grid.header.frame_id)
    return replace(grid, header=header)


def _cells(data: np.ndarray, shape: tuple[int, int], what: str) -> np.ndarray:
    if data.size != math.prod(shape):
        raise TvmsegError(
            f"{what} has {data.size:,} values for {shape[1]}×{shape[0]} cells; "
            "correct its publisher, or filter it out of the bag"
        )
    extremes = np.array([data.min(initial=0), data.max(initial=0)])
    if not (is_valid := ROS.accepts(extremes)).all():
        raise TvmsegError(
            f"{what} holds {extremes[~is_valid][0]}; give {ROS.description}, "
            "or filter its topic out of the bag"
        )
    return data.reshape(shape)
