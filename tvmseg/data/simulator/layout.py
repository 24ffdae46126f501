"""Where things stand: along a street, in a car park, or anyhow on an open square."""

import math
from dataclasses import dataclass
from typing import SupportsInt

from numpy.random import Generator

from tvmseg.data.simulator import objects
from tvmseg.data.simulator.scene import Footprint, Scene

STREET_REACH = 12.8
"""The counts of objects are for a grid that reaches this far. No scene is made for a smaller."""
MARGIN = 4.5
"""Objects are placed this far beyond the grid, since they still reach into it."""

_BORDERS = (objects.add_building, objects.add_wall, objects.add_hedge)
_CLUTTER = (
    objects.add_bush,
    objects.add_tree,
    objects.add_pole,
    objects.add_pedestrian,
    objects.add_group,
    objects.add_furniture,
)


@dataclass(frozen=True)
class Road:
    """Coordinates along and across a road through the sensor, which may bend."""

    heading: float
    curvature: float

    def place(
        self, along: float, across: float, length: float = 0, width: float = 0, turn: float = 0
    ) -> Footprint:
        across += self.curvature * along * along / 2
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        yaw = self.heading + math.atan(self.curvature * along) + turn
        return Footprint(along * cos - across * sin, along * sin + across * cos, length, width, yaw)


def random_scene(grid_reach: float, rng: Generator) -> Scene:
    scene = Scene(max(grid_reach, STREET_REACH) + MARGIN)
    heading = rng.normal(0, 0.04) if rng.random() < 0.7 else rng.uniform(-math.pi, math.pi)
    road = Road(heading, rng.normal(0, 0.35 / scene.reach) if rng.random() < 0.25 else 0)
    kind = rng.random()
    layout = _street if kind < 0.75 else _car_park if kind < 0.85 else _square
    if layout is _street and rng.random() < 0.2:
        _side_street(scene, road, rng)
    layout(scene, road, rng)
    return scene


def _count(scene: Scene, usual: SupportsInt) -> int:
    """Of things along a road."""
    return round(int(usual) * scene.reach / (STREET_REACH + MARGIN))


def _within(scene: Scene, rng: Generator) -> float:
    return (scene.reach - 3) * (2 * rng.random() - 1)


def _side_street(scene: Scene, road: Road, rng: Generator) -> None:
    """Its traffic comes first, and then nothing else is put on it."""
    crossing, along = Road(road.heading + rng.normal(math.pi / 2, 0.15), 0), _within(scene, rng)
    for lane in (-1.7, 1.7):
        _row(scene, crossing, along + lane, 0, rng.uniform(0, 0.4), 3.0, rng)
    for side in (-1, 1):
        scene.taken.append(crossing.place(side * (scene.reach + 5), along, 2 * scene.reach, 8))


def _street(scene: Scene, road: Road, rng: Generator) -> None:
    lane_width, offset, traffic = rng.uniform(2.8, 3.8), rng.normal(0, 0.4), rng.uniform(0, 0.45)
    _row(scene, road, offset, 0, traffic, 3.0, rng)
    for side in (-1, 1):
        lanes = int(rng.random() ** 1.5 * 3)
        for lane in range(1, lanes + 1):
            _row(scene, road, offset + side * lane * lane_width, 0, traffic, 3.0, rng)
        kerb = (lanes + 0.5) * lane_width + side * offset + rng.uniform(0, 0.8)
        parking = rng.random()
        if parking < 0.3:
            _row(scene, road, side * (kerb + 1), 0, rng.uniform(0.2, 1), 1.2, rng)
            kerb += 2.2
        elif parking < 0.4:
            turn = _bay_angle(rng)
            _row(scene, road, side * (kerb + 2.6), turn, rng.uniform(0.2, 0.9), 0.9, rng)
            kerb += 5.2
        _roadside(scene, road, side, kerb, rng)
    for _ in range(_count(scene, rng.poisson(0.4))):  # Turning, crossing, or on a drive.
        _stray_vehicle(scene, rng)
    for _ in range(_count(scene, rng.poisson(0.5))):
        objects.add_cyclist(scene, *road.place(_within(scene, rng), rng.normal(0, 4))[:2], rng)


def _car_park(scene: Scene, road: Road, rng: Generator) -> None:
    for side in (-1, 1):
        across, turn = rng.uniform(4, 7.5), _bay_angle(rng)
        for _ in range(_count(scene, rng.integers(3))):
            _row(scene, road, side * across, turn, rng.uniform(0.1, 0.8), 0.9, rng)
            across += 5.3
        _roadside(scene, road, side, across - 2.5, rng)
    for _ in range(rng.poisson(0.5)):
        _stray_vehicle(scene, rng)


def _square(scene: Scene, road: Road, rng: Generator) -> None:
    for _ in range(_count(scene, rng.integers(1, 7))):
        _stray_vehicle(scene, rng)
    for _ in range(rng.integers(6)):
        along, across = rng.uniform(-scene.reach, scene.reach, 2).tolist()
        footprint = road.place(along, across, rng.uniform(4, 20), 8, rng.uniform(0, math.pi))
        _BORDERS[rng.integers(len(_BORDERS))](scene, footprint, rng)
    for _ in range(_count(scene, rng.integers(20))):
        _CLUTTER[rng.integers(len(_CLUTTER))](scene, _within(scene, rng), _within(scene, rng), rng)


def _bay_angle(rng: Generator) -> float:
    return math.pi / 2 if rng.random() < 0.7 else rng.uniform(0.7, math.pi - 0.7)


def _row(
    scene: Scene, road: Road, across: float, turn: float, filled: float, gap: float, rng: Generator
) -> None:
    """Vehicles one after another, turned by `turn` from the road, with some places empty."""
    along = -scene.reach - rng.uniform(0, 6)
    while along < scene.reach:
        length, width, height = objects.vehicle_size(rng)
        room = (width / math.sin(turn) if turn else length) + gap * rng.uniform(0.5, 1.5)
        if rng.random() < filled:
            yaw = turn + rng.normal(0, 0.04) + math.pi * (rng.random() < 0.5)
            box = road.place(along + room / 2, across + rng.normal(0, 0.25), length, width, yaw)
            objects.add_vehicle(scene, box, height, rng)
        along += room


def _stray_vehicle(scene: Scene, rng: Generator) -> None:
    length, width, height = objects.vehicle_size(rng)
    x, y = _within(scene, rng), _within(scene, rng)
    box = Footprint(x, y, length, width, rng.uniform(-math.pi, math.pi))
    objects.add_vehicle(scene, box, height, rng)


def _roadside(scene: Scene, road: Road, side: int, kerb: float, rng: Generator) -> None:
    """A pavement with its clutter, and behind it buildings, walls, hedges and gaps."""
    scene.add(
        road.place(0, side * (kerb + 15), 5 * scene.reach, 30),
        0,
        rng.uniform(0, 0.18),
        objects.SOLID,
    )
    pavement, built_up = rng.uniform(0.5, 6), rng.uniform(0.1, 1.2)
    if rng.random() < 0.25:
        width = rng.uniform(2, 10)
        across = side * (kerb + rng.uniform(0, 3) + width / 2)
        verge = road.place(_within(scene, rng), across, rng.uniform(5, 30), width)
        objects.add_undergrowth(scene, verge, rng)
    along = -scene.reach - rng.uniform(0, 8)
    while along < scene.reach:
        length = rng.uniform(4, 22)
        if rng.random() < built_up:
            border = _BORDERS[rng.integers(len(_BORDERS))]
            depth = 8 if border is objects.add_building else 1
            across = kerb + pavement + depth / 2 + rng.exponential(0.6)
            border(scene, road.place(along + length / 2, side * across, length, depth), rng)
        along += length + 0.1 + rng.exponential(1.5)
    for _ in range(_count(scene, rng.integers(14))):
        x, y, *_ = road.place(_within(scene, rng), side * (kerb + 0.3 + rng.exponential(2.5)))
        _CLUTTER[rng.integers(len(_CLUTTER))](scene, x, y, rng)
