"""From a LiDAR sweep to an occupancy grid.

Every step is a scatter, a running minimum or a gather over a table of bounded size:

1. The ground is the lowest return of each tile, and may rise only gently between tiles.
2. A return at a vehicle's height above the ground is an obstacle.
3. In bins of bearing and range, a bin is free if a ray passed low through it, and is
   probably occupied if it lies just behind an obstacle.
4. Each cell takes its bin's value.
"""

import math

import numpy as np
from tvm import tirx

from tvmseg.compiler.kernels.builder import Pointer, overlapped
from tvmseg.compiler.machine import Machine, pieces, power_of_two_within, round_up
from tvmseg.compiler.preparation.ground import NONE, Ground
from tvmseg.compiler.preparation.points import CHUNK, Points, lower
from tvmseg.compiler.preparation.routine import (
    Places,
    Routine,
    bits_of,
    choose,
    clamp,
    floats,
    inverse_root,
    like,
    magnitude_bits,
    whole,
)
from tvmseg.compiler.statements import cast, spread, view
from tvmseg.encodings import UNKNOWN, ByteGrid
from tvmseg.preparation.settings import (
    BEARINGS,
    CLEAR_HEIGHTS,
    HIGHEST_SENSOR,
    OBSTACLE_DEPTH,
    OBSTACLE_HEIGHTS,
)
from tvmseg.runtime.interface import Status

NUDGE = 2**-11
"""Of a ring. A centre that lies on its edge is then outside it, however a processor rounds."""
ARCSINE_TERMS = 7
"""Then a bearing is right to float32's own precision."""


def grid_kernel(
    shape: tuple[int, ...], cell_size: float, encoding: ByteGrid | None, machine: Machine
) -> tirx.PrimFunc:
    """Takes the points, [their count, their stride], the origin, the grid and a status."""
    code, reach = Routine(machine), max(shape) * cell_size / 2
    values, sizes = code.argument("points", "float32"), code.argument("sizes", "int32")
    origin = code.argument("origin", "float32")
    grid = code.argument("grid", encoding.dtype if encoding else "float32")
    status = code.argument("status", "int32")

    sensor = [code.let((origin + axis).load()) for axis in range(3)]
    limits = reach, reach, max(reach, HIGHEST_SENSOR)
    status.store(code.index(Status.BAD_ORIGIN))
    near = (magnitude_bits(v) <= bits_of(limit) for v, limit in zip(sensor, limits, strict=True))
    with code.when(tirx.all(*near)):
        points = Points(code, values, code.let(sizes.load()), code.let((sizes + 1).load()))
        ground = Ground(code, reach)
        status.store(code.index(Status.BAD_POINTS))
        with code.when(ground.find_lowest(points) == 1):
            ground.smooth(*sensor[:2])
            bins = _Bins(code, shape, cell_size, sensor, ground)
            bins.scatter(points)
            bins.follow_rays()
            bins.write(grid, encoding)
            status.store(code.index(Status.OK))
    return code.finish()


class _Bins:
    """Rings of a cell's width around the sensor, by bearing. The last is all that is beyond."""

    def __init__(
        self,
        code: Routine,
        shape: tuple[int, ...],
        cell_size: float,
        sensor: list[tirx.Expr],
        ground: Ground,
    ) -> None:
        self._code, self._shape, self._step = code, shape, cell_size
        self._sensor, self._ground = sensor, ground
        # The sensor is no farther out on either axis than the longer side reaches.
        most = math.ceil(math.hypot(*((side + max(shape)) / 2 for side in shape))) + 2
        self._size = (most + 1) * BEARINGS
        self._slopes, self._hits = code.table(self._size), code.table(self._size + 1, "uint8")
        x, y = (_size(v) + side * cell_size / 2 for v, side in zip(sensor, shape, strict=False))
        square = code.let(x * x + y * y)
        self._rings = code.let(whole(square * inverse_root(code, square) * (1 / cell_size)) + 1)

    def scatter(self, points: Points) -> None:
        """Note in each bin the steepest ray that ends there, and whether an obstacle does."""
        code, lanes = self._code, self._code.lanes
        for table, empty in ((self._slopes, NONE), (self._hits, 0)):
            code.fill(table, (self._rings + 1) * BEARINGS, empty)
        hits, slopes = code.table(CHUNK, "int32"), code.table(CHUNK)

        def place(slot: tirx.Expr) -> tuple[tirx.Expr, tirx.Expr]:
            return (points.axes[0] + slot).load(lanes), (points.axes[1] + slot).load(lanes)

        with points.chunks():
            bins, nearness = self._locate(CHUNK, place, self._rings)
            ground = self._ground.under(CHUNK, place)
            with points.vectors() as (slot, (_, _, z)):
                steepness = tirx.min((nearness + slot).load(lanes), 1 / self._step)
                (slopes + slot).store((z - self._sensor[2]) * steepness)
                height = code.let(z - (ground + slot).load(lanes))
                is_obstacle = tirx.And(height > OBSTACLE_HEIGHTS[0], height < OBSTACLE_HEIGHTS[1])
                (hits + slot).store(choose(is_obstacle, (bins + slot).load(lanes), self._size))
            for slot in points.slots():
                lower(self._slopes + code.let((bins + slot).load()), (slopes + slot).load())
                (self._hits + (hits + slot).load()).store(tirx.const(1, "uint8"))

    def follow_rays(self) -> None:
        """Replace each bin's slope with its occupancy."""
        code, lanes, (sensor_x, sensor_y, sensor_z) = self._code, self._code.lanes, self._sensor
        # A ray crosses every bin of its bearing that is nearer than its return.
        with code.loop(self._rings) as back, code.vectors(BEARINGS) as bearing:
            here = self._slopes + (self._rings - 1 - back) * BEARINGS + bearing
            here.store(tirx.min(here.load(lanes), (here + BEARINGS).load(lanes)))

        cosines, sines, last_hits = (code.table(BEARINGS) for _ in range(3))
        for start in range(0, BEARINGS, lanes):
            angles = np.arange(start, start + lanes) * (2 * np.pi / BEARINGS)
            (cosines + start).store(floats(np.cos(angles)))
            (sines + start).store(floats(np.sin(angles)))
        code.fill(last_hits, BEARINGS, -NONE)
        with code.loop(self._rings) as ring:
            inner = code.let(cast("float32", ring) * self._step)
            middle = code.let(inner + self._step / 2)

            def place(bearing: tirx.Expr) -> tuple[tirx.Expr, tirx.Expr]:
                x, y = ((part + bearing).load(lanes) * middle for part in (cosines, sines))
                return x + sensor_x, y + sensor_y

            ground = self._ground.under(BEARINGS, place)
            with code.vectors(BEARINGS) as bearing:
                here, last_hit = self._slopes + ring * BEARINGS + bearing, last_hits + bearing
                lowest_ray = (here + BEARINGS).load(lanes) * middle + sensor_z
                free = self._fade(lowest_ray - (ground + bearing).load(lanes), *CLEAR_HEIGHTS)
                is_hit = cast("int32", (self._hits + here.offset).load(lanes)) > 0
                last_hit.store(face := code.let(choose(is_hit, inner, last_hit.load(lanes))))
                solid = self._fade(like(face, inner) - face, 0, OBSTACLE_DEPTH)
                # An obstacle outweighs a ray, since rays pass under vehicles and through windows.
                here.store(solid + code.let(1 - solid) * code.let(UNKNOWN - UNKNOWN * free))

    def write(self, grid: Pointer, encoding: ByteGrid | None) -> None:
        code, (rows, columns) = self._code, self._shape
        size, lanes = round_up(columns, code.lanes), power_of_two_within(min(code.lanes, columns))
        ys = code.table(size)
        with code.loop(size) as column:
            (ys + column).store(cast("float32", columns - 1 - 2 * column) * (self._step / 2))
        with code.loop(rows) as row:
            x = spread(code.let(cast("float32", rows - 1 - 2 * row) * (self._step / 2)), code.lanes)
            bins, _ = self._locate(size, lambda n: (x, (ys + n).load(code.lanes)), self._rings - 1)
            values = code.look_up(self._slopes, bins, size)
            with code.loop(pieces(columns, lanes)) as number:
                start = overlapped(number, lanes, columns)
                encoded = self._encoded(code.let((values + start).load(lanes)), encoding)
                (grid + row * columns + start).store(encoded)

    def _locate(self, size: int, place: Places, last_ring: tirx.Expr) -> tuple[Pointer, Pointer]:
        """The bins of `size` places, and the inverses of their distances from the sensor.

        Each step is a short loop of its own. As one, it would be a chain too long for the
        processor to overlap with the next.
        """
        code, lanes = self._code, self._code.lanes
        bins, nearness, angles = code.table(size, "int32"), code.table(size), code.table(size)

        def offsets(start: tirx.Expr) -> list[tirx.Expr]:
            return [code.let(v - at) for v, at in zip(place(start), self._sensor, strict=False)]

        with code.vectors(size) as start:
            x, y = offsets(start)
            (angles + start).store(square := code.let(x * x + y * y + 1e-12))
            (nearness + start).store(inverse_root(code, square))
        with code.vectors(size) as start:
            (x, y), near = offsets(start), code.let((nearness + start).load(lanes))
            ring = whole(code.let((angles + start).load(lanes) * near) * (1 / self._step) + NUDGE)
            (bins + start).store(tirx.min(ring, like(ring, last_ring)) * BEARINGS)
            (angles + start).store(tirx.min(_size(x), _size(y)) * near)
        with code.vectors(size) as start:
            sine = code.let((angles + start).load(lanes))
            squared, (highest, *terms) = code.let(sine * sine), _arcsine_terms()
            series = like(sine, highest)
            for term in terms:
                series = code.let(series * squared + term)
            # Bins are centred on the axes and diagonals, so that no cell's centre lies on an edge.
            (angles + start).store(series * sine + 0.5)
        with code.vectors(size) as start:
            (x, y), bearing = offsets(start), code.let(whole((angles + start).load(lanes)))
            bearing = code.let(choose(_size(y) > _size(x), BEARINGS // 4 - bearing, bearing))
            bearing = code.let(choose(x < 0, BEARINGS // 2 - bearing, bearing))
            bearing = choose(tirx.And(y < 0, bearing > 0), BEARINGS - bearing, bearing)
            (bins + start).store((bins + start).load(lanes) + bearing)
        return bins, nearness

    def _fade(self, values: tirx.Expr, one: float, zero: float) -> tirx.Expr:
        ramp = self._code.let(self._code.let(zero - self._code.let(values)) * (1 / (zero - one)))
        return self._code.let(clamp(ramp, 0.0, 1.0))

    def _encoded(self, values: tirx.Expr, encoding: ByteGrid | None) -> tirx.Expr:
        if encoding is None:
            return values
        # Adding 2²³ rounds as NumPy does, and leaves the whole number in the lowest bits.
        steps = view("int32", self._code.let(values * float(encoding.full)) + float(2**23)) & 0xFF
        if encoding.unknown is not None:
            steps = choose(tirx.EQ(values, like(values, UNKNOWN)), encoding.unknown, steps)
        return cast(encoding.dtype, steps)


def _size(value: tirx.Expr) -> tirx.Expr:
    return view("float32", magnitude_bits(value))


def _arcsine_terms() -> list[float]:
    """Highest first, of the polynomial in s² that times s is the angle in bins, up to 45°."""
    series = np.polynomial.Chebyshev.interpolate(
        lambda square: np.arcsin(np.sqrt(square)) / np.sqrt(square) * BEARINGS / (2 * np.pi),
        ARCSINE_TERMS - 1,
        domain=(0, 0.5),
    )
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()
