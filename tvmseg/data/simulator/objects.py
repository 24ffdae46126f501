"""The things in a scene, each built of a few boxes. One that finds its place taken is left out."""

import math

from numpy.random import Generator

from tvmseg.data.simulator.scene import SENSOR_VEHICLE, Footprint, Material, Scene

SOLID = Material()


def vehicle_size(rng: Generator) -> tuple[float, float, float]:
    """Length, width and height in metres."""
    kind = rng.random()
    if kind < 0.02:  # A two-seater, or a small trailer.
        return rng.uniform(2.5, 3.5), rng.uniform(1.4, 1.7), rng.uniform(1.1, 1.6)
    if kind < 0.84:  # From a city car to a large SUV.
        size = rng.random()
        return 3.7 + 1.4 * size, rng.normal(1.72 + 0.3 * size, 0.07), rng.uniform(1.35, 1.85)
    if kind < 0.96:  # A van or a pick-up.
        return rng.uniform(4.8, 6.2), rng.uniform(1.9, 2.2), rng.uniform(1.9, 2.6)
    # A lorry or a bus, and now and then an articulated one.
    return (
        rng.uniform(6.5, 12 if kind < 0.995 else 18),
        rng.uniform(2.3, 2.7),
        rng.uniform(2.7, 3.6),
    )


def add_vehicle(scene: Scene, box: Footprint, height: float, rng: Generator) -> None:
    if not scene.claim(box.part(1.05, 1.1)):
        return
    scene.vehicles.append((box, height))
    # A label is a little larger than its vehicle, and dark paint returns few rays.
    body = box.part(rng.uniform(0.92, 1), rng.uniform(0.86, 1))
    paint = Material(depth=0.06, echo=min(1, rng.uniform(0.4, 2)))
    glass = Material(opacity=rng.uniform(0.4, 0.95), depth=0.25, echo=rng.uniform(0.3, 0.9))
    clearance, waist = rng.uniform(0.1, 0.25), height * rng.uniform(0.55, 0.68)
    scene.add(body.part(0.88, 1), clearance, waist, paint)
    scene.add(body.part(1, 0.75), clearance + 0.1, waist * 0.85, paint)
    if height > 1.9 and rng.random() < 0.25:  # A cab, and an open bed behind it.
        scene.add(body.part(0.3, 0.95, 0.15), waist, height, paint)
    elif height > 1.9:
        scene.add(body.part(0.82, 0.95, -0.08), waist, height, paint)
    else:
        cabin = body.part(rng.uniform(0.45, 0.65), 0.85, rng.uniform(-0.15, -0.03))
        scene.add(cabin, waist, height - 0.1, glass)
        scene.add(cabin.part(0.8, 0.9), height - 0.1, height, paint)


def add_building(scene: Scene, footprint: Footprint, rng: Generator) -> None:
    if scene.claim(footprint):
        scene.add(footprint, 0, rng.uniform(2.5, 8), Material(depth=0.04))


def add_wall(scene: Scene, line: Footprint, rng: Generator) -> None:
    """A wall, or a fence that rays partly pass."""
    footprint = line._replace(width=0.2)
    if scene.claim(footprint):
        scene.add(footprint, 0, rng.uniform(0.5, 2.4), Material(min(1, rng.uniform(0.15, 1.6))))


def add_hedge(scene: Scene, line: Footprint, rng: Generator) -> None:
    footprint = line._replace(width=rng.uniform(0.6, 3))
    if scene.claim(footprint):
        scene.add(footprint, 0, rng.uniform(0.4, 3), _leaves(rng))


def add_undergrowth(scene: Scene, footprint: Footprint, rng: Generator) -> None:
    """Long grass or low shrubs, in which other things may stand."""
    if not footprint.overlaps(SENSOR_VEHICLE):
        scene.add(footprint, 0, rng.uniform(0.3, 1), Material(depth=rng.uniform(0.5, 3)))


def add_bush(scene: Scene, x: float, y: float, rng: Generator) -> None:
    size, height, leaves = rng.uniform(0.6, 3), rng.uniform(0.4, 2.5), _leaves(rng)
    footprint = Footprint(x, y, size, size * rng.uniform(0.6, 1), rng.uniform(0, math.pi))
    if scene.claim(footprint):
        scene.add(footprint, 0, 0.6 * height, leaves)
        scene.add(footprint.part(0.7, 0.7)._replace(yaw=footprint.yaw + 0.8), 0, height, leaves)


def add_tree(scene: Scene, x: float, y: float, rng: Generator) -> None:
    girth, spread, crown = rng.uniform(0.15, 0.7), rng.uniform(2, 7), rng.uniform(1.6, 3.5)
    trunk = Footprint(x, y, girth, girth, rng.uniform(0, math.pi))
    if scene.claim(trunk):
        scene.add(trunk, 0, crown + 1, SOLID)
        scene.add(trunk._replace(length=spread, width=spread), crown, 8, Material(depth=1.5))


def add_pole(scene: Scene, x: float, y: float, rng: Generator) -> None:
    girth = rng.uniform(0.08, 0.3)
    _add_block(scene, Footprint(x, y, girth, girth, 0), rng.uniform(0.8, 6), SOLID)


def add_pedestrian(scene: Scene, x: float, y: float, rng: Generator) -> None:
    footprint = Footprint(x, y, 0.35, rng.uniform(0.4, 0.65), rng.uniform(0, math.pi))
    _add_block(scene, footprint, rng.uniform(1.3, 1.9), Material(0.9, 0.08))


def add_group(scene: Scene, x: float, y: float, rng: Generator) -> None:
    """People who stand together, and may add up to a car's size."""
    for dx, dy in rng.normal(0, 0.8, (rng.integers(2, 5), 2)).tolist():
        add_pedestrian(scene, x + dx, y + dy, rng)


def add_cyclist(scene: Scene, x: float, y: float, rng: Generator) -> None:
    bicycle = Footprint(x, y, 1.8, 0.5, rng.normal(0, 0.6))
    if scene.claim(bicycle):
        scene.add(bicycle.part(1, 0.4), 0, 1, Material(0.5))
        scene.add(bicycle.part(0.35, 1), 0.5, 1.8, Material(0.9, 0.08))


def add_furniture(scene: Scene, x: float, y: float, rng: Generator) -> None:
    """A bin, a bench or a cabinet."""
    footprint = Footprint(x, y, rng.uniform(0.4, 2), rng.uniform(0.3, 1), rng.uniform(0, math.pi))
    _add_block(scene, footprint, rng.uniform(0.4, 1.6), SOLID)


def _add_block(scene: Scene, footprint: Footprint, height: float, material: Material) -> None:
    if scene.claim(footprint):
        scene.add(footprint, 0, height, material)


def _leaves(rng: Generator) -> Material:
    return Material(depth=rng.uniform(0.1, 0.7))
