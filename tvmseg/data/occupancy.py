"""From a LiDAR sweep to an occupancy grid.

Every step is a scatter, a running minimum or a gather over a table of fixed size:

1. The ground is the lowest return of each tile, and may rise only gently between tiles.
2. A return at a vehicle's height above the ground is an obstacle.
3. In bins of bearing and range, a bin is free if a ray passed low through it, and is
   probably occupied if it lies just behind an obstacle.
4. Each cell takes its bin's value.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from tvmseg.data.checks import finite_float32, real_array
from tvmseg.data.grid import Grid
from tvmseg.errors import TvmsegError

CENTRES, HALF_WIDTH = Grid().centres[0], Grid().reach
MAX_POINTS = 10_000_000
UNKNOWN = 0.5

# Lengths are in metres; TILES and PIT_WINDOW count tiles along a side.
TILES = 48
TILE_SIZE = 0.8
PIT_WINDOW = 5
GROUND_SLOPE = 0.12
DEEPEST_GROUND = 0.5
"""Returns lower than this, plus the slope, under z = 0 are reflections and not ground."""
OBSTACLE_HEIGHTS = (0.3, 2.0)
"""Lower returns are kerbs and grass; higher ones are branches and roofs."""
OBSTACLE_DEPTH = 2.0
"""Behind an obstacle's face, occupancy fades to unknown over this distance."""
CLEAR_HEIGHTS = (0.7, 1.4)
"""A ray below the first shows that a cell is free; one above the second shows nothing."""

BEARINGS = 360
RANGE_STEP = 0.1
MAX_RANGE = 1000.0


def occupancy_grid(points: ArrayLike, origin: ArrayLike) -> np.ndarray:
    """The probability that each cell is occupied, as float32 [256, 256]; 0.5 is unknown.

    `points` is N×3 and `origin` is the sensor's position, in metres: x forward, y left, z up,
    with the ground under the sensor near z = 0.
    """
    x, y, z = _checked_points(points)
    sensor_x, sensor_y, sensor_z = _checked_origin(origin)
    cell_bins, bin_tiles = _polar_tables(sensor_x, sensor_y)
    ranges = bin_tiles.shape[0]

    tiles = _tile_of(x, y)
    ground = _ground(x, y, z, tiles, _tile_of(np.array(sensor_x), np.array(sensor_y)))
    height = z - ground[tiles]
    obstacle = (height > OBSTACLE_HEIGHTS[0]) & (height < OBSTACLE_HEIGHTS[1])

    distance, bins = _polar(x - sensor_x, y - sensor_y, ranges)
    bin_distance = np.arange(ranges, dtype=np.float32)[:, None] * RANGE_STEP

    # A ray crosses every bin of its bearing that is nearer than its return.
    descent = np.full((ranges + 1, BEARINGS), np.inf, dtype=np.float32)
    np.minimum.at(descent.ravel(), bins, (z - sensor_z) / np.maximum(distance, RANGE_STEP))
    descent = np.minimum.accumulate(descent[::-1])[:0:-1]
    lowest_ray = sensor_z + descent * (bin_distance + RANGE_STEP / 2) - ground[bin_tiles]
    free = _fade(lowest_ray, *CLEAR_HEIGHTS)

    hit = np.zeros((ranges + 1, BEARINGS), dtype=bool)
    hit.ravel()[bins[obstacle]] = True
    hit = hit[:-1]
    last_hit = np.maximum.accumulate(np.where(hit, bin_distance, np.float32(-np.inf)))
    solid = _fade(bin_distance - last_hit, 0, OBSTACLE_DEPTH)

    # An obstacle outweighs a ray, since rays pass under vehicles and through their windows.
    occupancy = solid + (1 - solid) * UNKNOWN * (1 - free)
    return occupancy.ravel()[cell_bins]


def _fade(values: np.ndarray, one: float, zero: float) -> np.ndarray:
    return np.clip((zero - values) / (zero - one), 0, 1)


def _tile_of(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Flat tile numbers; whatever lies beyond the tiles falls into the outermost ones."""
    row = np.clip(x / TILE_SIZE + TILES / 2, 0, TILES - 1).astype(np.intp)
    column = np.clip(y / TILE_SIZE + TILES / 2, 0, TILES - 1).astype(np.intp)
    return row * TILES + column


def _ground(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, tiles: np.ndarray, sensor_tile: np.ndarray
) -> np.ndarray:
    """For each tile, the highest surface of bounded slope that stays under the returns."""
    reach = np.maximum(np.abs(x), np.abs(y))
    usable = (reach < TILES * TILE_SIZE / 2) & (z > -DEEPEST_GROUND - GROUND_SLOPE * reach)
    lowest = np.full(TILES * TILES, np.inf, dtype=np.float32)
    np.minimum.at(lowest, tiles[usable], z[usable])
    ground = _without_pits(lowest.reshape(TILES, TILES))
    ground.flat[sensor_tile] = 0  # No sensor sees the ground that it stands on.

    rise = np.arange(TILES, dtype=np.float32)[:, None] * (GROUND_SLOPE * TILE_SIZE)
    for _ in range(4):  # One sweep in each direction.
        ground = np.rot90(np.minimum.accumulate(ground - rise) + rise)
    return ground.ravel()


def _without_pits(lowest: np.ndarray) -> np.ndarray:
    """Raise each tile to the fifth lowest of its 5×5, since a reflection would dig a crater.

    One beam's ring on the ground crosses five of those tiles, and so survives.
    """
    padded = np.pad(lowest, PIT_WINDOW // 2, constant_values=np.inf)
    around = sliding_window_view(padded, (PIT_WINDOW, PIT_WINDOW)).reshape(TILES, TILES, -1)
    return np.maximum(lowest, np.sort(around)[:, :, PIT_WINDOW - 1])


def _polar(dx: np.ndarray, dy: np.ndarray, ranges: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances, and flat bins in a [ranges + 1, BEARINGS] table whose last row is 'beyond'."""
    distance = np.sqrt(dx * dx + dy * dy)
    turns = np.arctan2(dy, dx) / (2 * np.pi) + 0.5
    bearing = np.minimum(turns * BEARINGS, BEARINGS - 1).astype(np.intp)
    return distance, np.minimum(distance / RANGE_STEP, ranges).astype(np.intp) * BEARINGS + bearing


@lru_cache(maxsize=8)
def _polar_tables(sensor_x: float, sensor_y: float) -> tuple[np.ndarray, np.ndarray]:
    """The bin of each cell, and the tile of each bin."""
    farthest = np.hypot(HALF_WIDTH + abs(sensor_x), HALF_WIDTH + abs(sensor_y))
    ranges = int(farthest / RANGE_STEP) + 1
    _, cell_bins = _polar(CENTRES[:, None] - sensor_x, CENTRES[None, :] - sensor_y, ranges)
    distance = (np.arange(ranges)[:, None] + 0.5) * RANGE_STEP
    bearing = ((np.arange(BEARINGS) + 0.5) / BEARINGS - 0.5) * 2 * np.pi
    x, y = sensor_x + distance * np.cos(bearing), sensor_y + distance * np.sin(bearing)
    return cell_bins, _tile_of(x, y)


def _checked_points(points: ArrayLike) -> np.ndarray:
    """The points as rows of x, y and z."""
    array = real_array(points, "'points'")
    if array.ndim != 2 or array.shape[1] != 3:
        raise TvmsegError(f"'points' has shape {array.shape}; give N×3: x, y and z")
    if len(array) > MAX_POINTS:
        raise TvmsegError(f"'points' has {len(array):,} rows; thin them to {MAX_POINTS:,}")
    rows = finite_float32(array.T, "'points'")
    if np.abs(rows).max(initial=0) > MAX_RANGE:
        raise TvmsegError(
            f"'points' reaches beyond {MAX_RANGE:.0f} m; give metres in the vehicle's own frame"
        )
    return rows


def _checked_origin(origin: ArrayLike) -> list[float]:
    array = finite_float32(origin, "'origin'")
    if array.shape != (3,):
        raise TvmsegError(f"'origin' has shape {array.shape}; give the sensor's x, y and z")
    if np.abs(array).max() > HALF_WIDTH:
        raise TvmsegError(
            f"'origin' is more than {HALF_WIDTH} m from the grid's centre; "
            "give metres in the vehicle's own frame"
        )
    return array.tolist()
