"""A spinning LiDAR above x = y = 0, which casts rays at upright boxes on level ground."""

from dataclasses import dataclass

import numpy as np

from tvmseg.preparation.settings import BEARINGS

MAX_RANGE = 40.0

# Beam count, and the lowest and highest elevation in degrees. Beams above 5° are left out of a
# scan, since they pass over every vehicle and every cell that the grid could call free.
_BEAM_PATTERNS = ((16, -15, 15), (16, -15, 15), (32, -30, 10), (40, -22, 7), (64, -25, 2))
_HIGHEST_USEFUL = 5.0


@dataclass(frozen=True, eq=False)
class Lidar:
    height: float
    slopes: np.ndarray
    """Each beam's rise for a metre of horizontal distance."""
    bearings: np.ndarray
    blind_radius: float
    """The vehicle's own body hides the ground that is nearer than this."""
    dropout: float

    def scan(self, solids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The N×3 returns from `solids`, whose rows are those of `Scene.solids`."""
        columns, beams = len(self.bearings), len(self.slopes)
        solid, column, near, far = self._crossings(solids.astype(np.float32))
        bottom, top, opacity, depth, echo = solids[solid, 5:].T.astype(np.float32)[:, :, None]

        # A ray is inside a solid while it is both over the footprint and between the heights.
        at_bottom, at_top = (bottom - self.height) / self.slopes, (top - self.height) / self.slopes
        enters = np.maximum(near[:, None], np.minimum(at_bottom, at_top))
        leaves = np.minimum(far[:, None], np.maximum(at_bottom, at_top))
        pair, beam = np.nonzero(enters < leaves)
        stops = enters[pair, beam] + depth[pair, 0] * rng.standard_exponential(len(pair), "f")
        chance = rng.random(len(pair), "f") / opacity[pair, 0]
        stopped = (stops < leaves[pair, beam]) & (chance < 1)
        ray = column[pair] * beams + beam

        to_ground = np.where(self.slopes < 0, -self.height / self.slopes, np.float32(np.inf))
        distance = np.tile(to_ground, columns)
        np.minimum.at(distance, ray[stopped], stops[stopped])
        returned = rng.random(columns * beams, "f") > self.dropout
        returned[ray[(stops == distance[ray]) & (chance > echo[pair, 0])]] = False
        returned &= (distance < MAX_RANGE) & np.tile(to_ground > self.blind_radius, columns)

        column, beam = np.nonzero(returned.reshape(columns, beams))
        distance = distance[returned]
        z = self.height + distance * self.slopes[beam]
        z += 0.015 * rng.standard_normal(len(z), "f")
        x, y = distance * np.cos(self.bearings)[column], distance * np.sin(self.bearings)[column]
        return np.stack([x, y, z]).T

    def _crossings(self, solids: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each solid and bearing that meet in plan view, and the distances in and out."""
        x, y, length, width, yaw = solids[:, :5].T[:, :, None]
        cos, sin, turn = np.cos(yaw), np.sin(yaw), self.bearings - yaw
        sides = (
            (x * cos + y * sin, length, np.cos(turn)),
            (y * cos - x * sin, width, np.sin(turn)),
        )
        near, far = np.zeros_like(turn), np.full_like(turn, MAX_RANGE)
        for centre, size, direction in sides:
            with np.errstate(divide="ignore", invalid="ignore"):
                one, other = (centre - size / 2) / direction, (centre + size / 2) / direction
            near = np.maximum(near, np.minimum(one, other))
            far = np.minimum(far, np.maximum(one, other))
        solid, column = np.nonzero(near < far)
        return solid, column, near[solid, column], far[solid, column]


def random_lidar(rng: np.random.Generator) -> Lidar:
    beams, lowest, highest = _BEAM_PATTERNS[rng.integers(len(_BEAM_PATTERNS))]
    elevations = np.linspace(lowest, highest, beams) + rng.uniform(-1, 1)
    # One ray for each of the grid's bearings: more would cost time and change little.
    bearings = (np.arange(BEARINGS) + rng.uniform(0.1, 0.9)) * (2 * np.pi / BEARINGS)
    return Lidar(
        height=rng.uniform(1.55, 2.1),
        slopes=np.tan(np.radians(elevations[elevations < _HIGHEST_USEFUL])).astype(np.float32),
        bearings=bearings.astype(np.float32),
        blind_radius=rng.uniform(3, 6),
        dropout=rng.uniform(0, 0.05),
    )
