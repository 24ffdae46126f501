"""A scene on level ground: upright boxes for rays to hit, and the vehicles among them."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Footprint(NamedTuple):
    x: float
    y: float
    length: float
    width: float
    yaw: float

    def part(self, length: float, width: float, forward: float = 0) -> "Footprint":
        """A footprint on the same axis; the arguments are fractions of this one."""
        shift = forward * self.length
        x, y = self.x + shift * math.cos(self.yaw), self.y + shift * math.sin(self.yaw)
        return Footprint(x, y, length * self.length, width * self.width, self.yaw)

    def overlaps(self, other: "Footprint") -> bool:
        """Two rectangles overlap unless a side of one separates them."""
        dx, dy = other.x - self.x, other.y - self.y
        if 2 * math.hypot(dx, dy) > self.length + self.width + other.length + other.width:
            return False
        cos, sin = abs(math.cos(other.yaw - self.yaw)), abs(math.sin(other.yaw - self.yaw))
        for a, b in ((self, other), (other, self)):
            along = dx * math.cos(a.yaw) + dy * math.sin(a.yaw)
            across = dy * math.cos(a.yaw) - dx * math.sin(a.yaw)
            if 2 * abs(along) > a.length + b.length * cos + b.width * sin:
                return False
            if 2 * abs(across) > a.width + b.length * sin + b.width * cos:
                return False
        return True


class Material(NamedTuple):
    opacity: float = 1.0
    """The share of rays that it stops."""
    depth: float = 0.02
    """How far a ray gets into it, on average, in metres."""
    echo: float = 1.0
    """The share of stopped rays that return."""


SENSOR_VEHICLE = Footprint(0, 0, 5.0, 2.3, 0)


@dataclass
class Scene:
    reach: float
    """How far from the sensor things stand."""
    solids: list[tuple[float, ...]] = field(default_factory=list)
    """A footprint's fields, bottom, top, and a material's fields."""
    vehicles: list[tuple[Footprint, float]] = field(default_factory=list)
    """Footprints and heights."""
    taken: list[Footprint] = field(default_factory=lambda: [SENSOR_VEHICLE])

    def claim(self, footprint: Footprint) -> bool:
        """Reserve ground for an object, unless something stands there."""
        if any(footprint.overlaps(other) for other in self.taken):
            return False
        self.taken.append(footprint)
        return True

    def add(self, footprint: Footprint, bottom: float, top: float, material: Material) -> None:
        self.solids.append((*footprint, bottom, top, *material))

    def boxes(self) -> np.ndarray:
        rows = [(v.x, v.y, top / 2, v.length, v.width, top, v.yaw) for v, top in self.vehicles]
        return np.array(rows, dtype=np.float32).reshape(-1, 7)
