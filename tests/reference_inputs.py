"""The preparation in plain NumPy: what the kernels are held against, in result and in speed."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

TILE, SLOPE, BEARINGS = 0.8, 0.2, 360


def reference_grid(points, origin, shape=(256, 256), cell=0.1):
    x, y, z = np.ascontiguousarray(np.transpose(points), np.float32)
    sensor_x, sensor_y, sensor_z = np.asarray(origin, np.float32).tolist()
    side = 8 * int(np.ceil(round(1.5 * max(shape) * cell / TILE, 6) / 8))
    cell_bins, bin_tiles = _polar_tables(sensor_x, sensor_y, shape, cell, side)
    ranges = len(bin_tiles)

    tiles = _tile_of(x, y, side)
    ground = _ground(x, y, z, tiles, _tile_of(np.array(sensor_x), np.array(sensor_y), side), side)
    height = z - ground[tiles]
    obstacle = (height > 0.3) & (height < 2)

    distance, bins = _polar(x - sensor_x, y - sensor_y, ranges, cell)
    bin_distance = np.arange(ranges, dtype=np.float32)[:, None] * cell

    descent = np.full((ranges + 1, BEARINGS), np.inf, dtype=np.float32)
    np.minimum.at(descent.ravel(), bins, (z - sensor_z) / np.maximum(distance, cell))
    descent = np.minimum.accumulate(descent[::-1])[-2::-1]
    free = _fade(sensor_z + descent * (bin_distance + cell / 2) - ground[bin_tiles], 0.7, 1.4)

    hit = np.zeros((ranges + 1, BEARINGS), dtype=bool)
    hit.ravel()[bins[obstacle]] = True
    last_hit = np.maximum.accumulate(np.where(hit[:-1], bin_distance, np.float32(-np.inf)))
    solid = _fade(bin_distance - last_hit, 0, 2)
    return (solid + (1 - solid) * 0.5 * (1 - free)).ravel()[cell_bins]


def _fade(values, one, zero):
    return np.clip((zero - values) / (zero - one), 0, 1)


def _tile_of(x, y, side):
    row, column = (np.clip(v / TILE + side / 2, 0, side - 1).astype(np.intp) for v in (x, y))
    return row * side + column


def _ground(x, y, z, tiles, sensor_tile, side):
    reach = np.maximum(np.abs(x), np.abs(y))
    usable = (reach < side * TILE / 2) & (z > -0.5 - SLOPE * reach)
    lowest = np.full((side, side), np.inf, dtype=np.float32)
    np.minimum.at(lowest.ravel(), tiles[usable], z[usable])
    around = sliding_window_view(np.pad(lowest, 2, constant_values=np.inf), (5, 5))
    ground = np.maximum(lowest, np.sort(around.reshape(side, side, -1))[:, :, 4])
    ground.flat[sensor_tile] = 0
    rise = np.arange(side, dtype=np.float32)[:, None] * (SLOPE * TILE)
    for _ in range(4):
        ground = np.rot90(np.minimum.accumulate(ground - rise) + rise)
    return ground.ravel()


def _polar(dx, dy, ranges, cell):
    distance = np.sqrt(dx * dx + dy * dy)
    bearing = (np.arctan2(dy, dx) * (BEARINGS / (2 * np.pi)) + (BEARINGS + 0.5)).astype(np.intp)
    bearing -= BEARINGS * (bearing >= BEARINGS)
    return distance, np.minimum(distance / cell + 2**-11, ranges).astype(
        np.intp
    ) * BEARINGS + bearing


@lru_cache
def _polar_tables(sensor_x, sensor_y, shape, cell, side):
    """The bin of each cell, and the tile of each bin."""
    rows, columns = ((length / 2 - 0.5 - np.arange(length)) * cell for length in shape)
    farthest = np.hypot(shape[0] * cell / 2 + abs(sensor_x), shape[1] * cell / 2 + abs(sensor_y))
    ranges = int(farthest / cell) + 1
    _, cell_bins = _polar(rows[:, None] - sensor_x, columns - sensor_y, ranges, cell)
    distance = (np.arange(ranges)[:, None] + 0.5) * cell
    bearing = np.arange(BEARINGS) * 2 * np.pi / BEARINGS
    x, y = sensor_x + distance * np.cos(bearing), sensor_y + distance * np.sin(bearing)
    return cell_bins, _tile_of(x, y, side)


def reference_resize(tensor, shape):
    for axis, count in enumerate(shape):
        scale = tensor.shape[axis] / count
        distances = np.arange(tensor.shape[axis]) + 0.5 - (np.arange(count)[:, None] + 0.5) * scale
        weights = np.maximum(1 - np.abs(distances) / max(scale, 1), 0)
        weights /= weights.sum(axis=1, keepdims=True)
        tensor = np.moveaxis(np.tensordot(weights, tensor, (1, axis)), 0, axis)
    return tensor


def assert_same_grid(found, expected, step=1e-3):
    """Rounding may put a point into the next bin, which shades a few cells."""
    assert np.mean(np.abs(found - expected) > step) < 0.004
