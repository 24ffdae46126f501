"""A spinning LiDAR above x = y = 0, which casts rays at upright boxes on level ground."""

from dataclasses import dataclass

import numpy as np

from tvmseg.preparation.settings import BEARINGS

RANGE_IN_REACHES = 3.125
"""Returns from beyond the grid show that its cells are free."""
COLUMNS = 2 * BEARINGS
"""Real sensors have several rays in each of the grid's bearings. More would change little."""

# Beam count, and the lowest and highest elevation in degrees. Beams above 5° are left out of a
# scan, since they pass over every vehicle and every cell that the grid could call free.
_BEAM_PATTERNS = (
    *((16, -15, 15), (16, -15, 15), (32, -30, 10), (32, -25, 15)),
    *((40, -22, 7), (64, -25, 2), (64, -18, 3), (128, -23, 22)),
)
_HIGHEST_USEFUL = 5.0


@dataclass(frozen=True, eq=False)
class Lidar:
    height: float
    slopes: np.ndarray
    """Each beam's rise for a metre of horizontal distance, ascending."""
    bearings: np.ndarray
    """Ascending, from 0 to 2π."""
    blind_radius: float
    """The vehicle's own body hides the ground that is nearer than this."""
    dropout: float
    max_range: float

    def scan(self, solids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The N×3 returns from `solids`, whose rows are those of `Scene.solids`."""
        solids, columns, beams = solids.astype(np.float32), len(self.bearings), len(self.slopes)
        solid, column, near, far = self._crossings(solids)
        bottom, top, opacity, depth, echo = solids[:, 5:].T
        below, above = bottom[solid] - self.height, top[solid] - self.height

        # Only the beams between a solid's corners, as seen from the side, pass through it.
        close = np.maximum(near, 1e-3)
        first = np.searchsorted(self.slopes, np.minimum(below / close, below / far))
        end = np.searchsorted(self.slopes, np.maximum(above / close, above / far))
        pair, beam = _ranges(first, end)
        solid, slope = solid[pair], self.slopes[beam]
        at_bottom, at_top = below[pair] / slope, above[pair] / slope
        enters = np.maximum(near[pair], np.minimum(at_bottom, at_top))
        leaves = np.minimum(far[pair], np.maximum(at_bottom, at_top))
        stops = enters + depth[solid] * rng.standard_exponential(len(pair), "f")
        chance = rng.random(len(pair), "f") / opacity[solid]
        stops[(stops >= leaves) | (chance >= 1)] = np.inf
        ray = column[pair] * beams + beam

        to_ground = np.where(self.slopes < 0, -self.height / self.slopes, np.float32(np.inf))
        distance = np.tile(to_ground, columns)
        np.minimum.at(distance, ray, stops)
        returned = rng.random(columns * beams, "f") > self.dropout
        returned[ray[(stops == distance[ray]) & (chance > echo[solid])]] = False
        returned &= (distance < self.max_range) & np.tile(to_ground > self.blind_radius, columns)

        column, beam = np.divmod(np.flatnonzero(returned), beams)
        distance = distance[returned]
        z = self.height + distance * self.slopes[beam]
        z += 0.015 * rng.standard_normal(len(z), "f")
        x, y = distance * np.cos(self.bearings)[column], distance * np.sin(self.bearings)[column]
        return np.stack([x, y, z], axis=1)

    def _crossings(self, solids: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each solid and bearing that meet in plan view, and the distances in and out."""
        x, y, length, width, yaw = solids[:, :5].T
        # Only the bearings that touch the circle around a solid are tried.
        share = np.hypot(length, width) / 2 / np.maximum(np.hypot(x, y), 1e-3)
        centre = np.arctan2(y, x) % (2 * np.pi)
        spread = np.where(share < 1, np.arcsin(np.minimum(share, 1)), np.pi)
        turns = np.concatenate([self.bearings + 2 * np.pi * n for n in (-1, 0, 1)])
        solid, column = _ranges(*np.searchsorted(turns, [centre - spread, centre + spread]))
        column %= len(self.bearings)

        cos, sin, turn = np.cos(yaw), np.sin(yaw), self.bearings[column] - yaw[solid]
        sides = (x * cos + y * sin, length, np.cos(turn)), (y * cos - x * sin, width, np.sin(turn))
        near, far = np.zeros_like(turn), np.full_like(turn, self.max_range)
        for middle, size, direction in sides:
            with np.errstate(divide="ignore", invalid="ignore"):
                one, other = ((middle + sign * size / 2)[solid] / direction for sign in (-1, 1))
            near = np.maximum(near, np.minimum(one, other))
            far = np.minimum(far, np.maximum(one, other))
        meet = near < far
        return solid[meet], column[meet], near[meet], far[meet]


def _ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every whole number in these ranges: which range it is in, and itself."""
    counts = ends - starts
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (ends - np.cumsum(counts))[owners]


def random_lidar(reach: float, rng: np.random.Generator) -> Lidar:
    beams, lowest, highest = _BEAM_PATTERNS[rng.integers(len(_BEAM_PATTERNS))]
    spacing = np.linspace(-1, 1, beams)
    if beams > 16 and rng.random() < 0.5:  # Many sensors crowd their beams about the horizon.
        spacing = 0.4 * spacing + 0.6 * spacing**3
    elevations = np.interp(spacing, (-1, 1), (lowest, highest)) + rng.uniform(-1, 1)
    is_on_a_car = rng.random() < 0.8
    return Lidar(
        height=rng.uniform(1.5, 2.25) if is_on_a_car else rng.uniform(0.7, 3),
        slopes=np.tan(np.radians(elevations[elevations < _HIGHEST_USEFUL])).astype(np.float32),
        bearings=((np.arange(COLUMNS) + rng.uniform(0.1, 0.9)) * (2 * np.pi / COLUMNS)).astype("f"),
        blind_radius=rng.uniform(2.5, 6) if is_on_a_car else rng.uniform(0.5, 4),
        dropout=rng.uniform(0, 0.05) if rng.random() < 0.85 else rng.uniform(0.05, 0.3),
        max_range=RANGE_IN_REACHES * reach,
    )
