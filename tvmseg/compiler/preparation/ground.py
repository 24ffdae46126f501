"""The height of the ground in each tile around the sensor."""

import math
from itertools import product

from tvm import tirx

from tvmseg.compiler.kernels.builder import Pointer
from tvmseg.compiler.machine import round_up
from tvmseg.compiler.preparation.points import CHUNK, Points, lower
from tvmseg.compiler.preparation.routine import (
    MOST_LANES,
    Places,
    Routine,
    bits_of,
    choose,
    clamp,
    each_lane,
    magnitude_bits,
    whole,
)
from tvmseg.compiler.statements import spread, view
from tvmseg.preparation.settings import (
    DEEPEST_GROUND,
    GROUND_SLOPE,
    MAX_RANGE,
    PIT_WINDOW,
    TILE_SIZE,
    TILED_REACH,
)

NONE = 1e9
"""Stands for a minimum over nothing."""
MARGIN = PIT_WINDOW // 2


class Ground:
    def __init__(self, code: Routine, reach: float) -> None:
        self._code = code
        self._side = round_up(math.ceil(round(2 * TILED_REACH * reach / TILE_SIZE, 6)), MOST_LANES)
        # A margin of empty tiles lets every window be whole. Its corner takes unusable returns.
        self._pitch = self._side + MOST_LANES
        self._size = self._pitch * (self._side + 2 * MARGIN + 1)
        self._lowest, self._heights = code.table(self._size), code.table(self._size)

    def under(self, size: int, place: Places) -> Pointer:
        """Of `size` places. Whatever lies beyond the tiles has the outermost ones' ground."""
        tiles = self._code.table(size, "int32")
        with self._code.vectors(size) as start:
            (tiles + start).store(self._tile(*place(start)))
        return self._code.look_up(self._heights, tiles, size)

    def find_lowest(self, points: Points) -> tirx.Expr:
        """Note each tile's lowest return. Gives whether every coordinate is within range."""
        code, limit = self._code, bits_of(MAX_RANGE)
        tiles, heights = code.table(CHUNK, "int32"), code.table(CHUNK)
        largest = code.variable(spread(code.index(0), code.lanes))
        code.fill(self._lowest, self._size, NONE)
        with points.chunks():
            with points.vectors() as (slot, (x, y, z)):
                outward = code.let(tirx.max(magnitude_bits(x), magnitude_bits(y)))
                code.assign(largest, tirx.max(largest, tirx.max(outward, magnitude_bits(z))))
                is_usable = tirx.And(  # Neither holds for NaN.
                    outward < bits_of(self._side * TILE_SIZE / 2),
                    z > view("float32", outward) * -GROUND_SLOPE - DEEPEST_GROUND,
                )
                (tiles + slot).store(choose(is_usable, self._tile(x, y), self._size - 1))
                (heights + slot).store(z)
            for slot in points.slots():
                lower(self._lowest + code.let((tiles + slot).load()), (heights + slot).load())
        return code.let(tirx.all(*(lane <= limit for lane in each_lane(largest))).astype("int32"))

    def smooth(self, sensor_x: tirx.Expr, sensor_y: tirx.Expr) -> None:
        """The highest surface of bounded slope that stays under the returns."""
        self._fill_pits()
        # No sensor sees the ground that it stands on.
        (self._heights + self._tile(sensor_x, sensor_y)).store(tirx.const(0, "float32"))
        first, last = self._heights + MARGIN * (self._pitch + 1), self._side - 1
        for along, across in ((self._pitch, 1), (1, self._pitch)):
            for start, step in ((first, along), (first + last * along, -along)):
                with self._code.loop(last) as line, self._code.loop(self._side) as place:
                    before = start + line * step + place * across
                    lower(before + step, before.load() + GROUND_SLOPE * TILE_SIZE)

    def _fill_pits(self) -> None:
        """Raise each tile to the fifth lowest of its 5×5, since a reflection would dig a crater."""
        code = self._code
        with code.loop(self._side) as row, code.vectors(self._side) as column:
            corner, lowest = row * self._pitch + column, list[tirx.Expr]()
            for down, right in product(range(PIT_WINDOW), repeat=2):
                new = code.let(
                    (self._lowest + corner + down * self._pitch + right).load(code.lanes)
                )
                for rank, kept in enumerate(lowest):
                    lowest[rank], new = code.let(tirx.min(kept, new)), code.let(tirx.max(kept, new))
                lowest = [*lowest, new][:PIT_WINDOW]
            centre = corner + MARGIN * (self._pitch + 1)
            own = (self._lowest + centre).load(code.lanes)
            (self._heights + centre).store(tirx.max(own, lowest[-1]))

    def _tile(self, x: tirx.Expr, y: tirx.Expr) -> tirx.Expr:
        row, column = (
            whole(
                clamp(self._code.let(v * (1 / TILE_SIZE) + self._side / 2), 0.0, self._side - 1.0)
            )
            for v in (x, y)
        )
        return row * self._pitch + column + MARGIN * (self._pitch + 1)
