"""A segment in Waymo Open v2's schema, made by projecting known world points into range images."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial.transform import Rotation

SEGMENT = "123456789_1120_000_1140_000"
TIMES = [1552440195362591 + 100_000 * frame for frame in range(4)]
TIME, LASER = "key.frame_timestamp_micros", "key.laser_name"
HEIGHT, WIDTH = 8, 60
TOP_BEAMS = [-0.3, -0.21, -0.14, -0.09, -0.05, -0.02, 0.0, 0.04]
SPAN = -0.9, 0.5
# Position, then yaw, pitch and roll.
MOUNTINGS = {
    1: ([1.43, 0, 2.18], [2.58, 0.01, -0.02]),
    2: ([4.07, 0, 0.69], [0.02, 0.03, 0]),
    3: ([3.25, 1.02, 0.98], [1.57, 0, 0.02]),
    4: ([3.25, -1.02, 0.98], [-1.57, -0.02, 0]),
    5: ([-1.15, 0, 0.46], [3.13, 0.01, 0.01]),
}
IMAGE_TYPES = {"values": pa.list_(pa.float32()), "shape": pa.list_(pa.int32(), 3)}
TYPES = {LASER: pa.int8(), "type": pa.int8(), "transform": pa.list_(pa.float64(), 16)}


def matrix(position, angles):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = Rotation.from_euler("ZYX", angles).as_matrix(), position
    return transform


def vehicle_at(seconds):
    """At 20 m/s through a bend, far from the world's origin."""
    position = np.array([860, 15568, -651]) + seconds * np.array([14, -14, 0.5])
    return position, np.array([-0.8, 0.05, -0.04]) + seconds * np.array([0.5, 0.1, 0.2])


def seconds_at(frame, laser, column):
    return 0.1 * (frame + (column / WIDTH - 0.5) * (laser == 1))


def project(point, frame, laser):
    """The row, column and range at which a laser sees a world point, and the point on that ray."""
    mounting = matrix(*MOUNTINGS[laser])
    edges = np.linspace(*SPAN, HEIGHT + 1)
    beams = np.array(TOP_BEAMS) if laser == 1 else (edges[1:] + edges[:-1]) / 2
    step, yaw, column = 2 * np.pi / WIDTH, MOUNTINGS[laser][1][0], WIDTH // 2
    for _ in range(2):  # The column decides the time, which decides the pose.
        world_from_laser = matrix(*vehicle_at(seconds_at(frame, laser, column))) @ mounting
        x, y, z, _ = np.linalg.solve(world_from_laser, [*point, 1])
        column = int((np.pi - np.arctan2(y, x) - yaw) % (2 * np.pi) // step)
    beam = np.abs(beams - np.arctan2(z, np.hypot(x, y))).argmin()
    distance = np.linalg.norm([x, y, z])
    ray = Rotation.from_euler("ZY", [np.pi - (column + 0.5) * step - yaw, -beams[beam]])
    world_from_laser = matrix(*vehicle_at(seconds_at(frame, laser, column))) @ mounting
    return HEIGHT - 1 - beam, column, distance, world_from_laser @ [*ray.apply([distance, 0, 0]), 1]


def segment():
    """The rows of each component, and each frame's points in its vehicle's frame."""
    rows = {name: [] for name in ("lidar", "lidar_pose", "vehicle_pose", "lidar_box")}
    random, expected = np.random.default_rng(0), []
    for frame, time in enumerate(TIMES):
        pose, seen = matrix(*vehicle_at(0.1 * frame)), {}
        for laser in MOUNTINGS:
            images = np.full((2, HEIGHT, WIDTH, 4), -1.0)
            for echo in (0, 0, 0, 1, 1):
                bearing, distance = random.uniform(-np.pi, np.pi), random.uniform(12, 40)
                direction = np.array([np.cos(bearing), np.sin(bearing), random.uniform(-0.3, 0.1)])
                point = pose[:3, 3] + distance * direction
                row, column, distance, on_ray = project(point, frame, laser)
                images[echo, row, column] = distance, 0.5, 0.1, -1
                seen[laser, echo, row, column] = np.linalg.solve(pose, on_ray)[:3]
            if laser == 2:
                images[0, 0, 0, 0] = 0.5  # The bonnet.
            fields = image_fields("[LiDARComponent]", images)
            rows["lidar"].append({TIME: time, LASER: laser, **fields})
        expected.append(np.array(list(seen.values())))
        states = (vehicle_at(seconds_at(frame, 1, column)) for column in range(WIDTH))
        poses = np.tile([[*angles[::-1], *position] for position, angles in states], (HEIGHT, 1, 1))
        fields = image_fields("[LiDARPoseComponent]", [poses])
        rows["lidar_pose"].append({TIME: time, LASER: 1, **fields})
        transform = {"[VehiclePoseComponent].world_from_vehicle.transform": pose.ravel()}
        rows["vehicle_pose"].append({TIME: time, **transform})
        rows["lidar_box"] += [box(time, kind, 10 + frame) for kind in range(5) if frame != 2]
    rows["lidar_calibration"] = [calibration(laser) for laser in (2, 5, 3, 1, 4)]
    return rows, expected


def image_fields(component, images):
    fields = {}
    for number, image in enumerate(images, 1):
        name = f"{component}.range_image_return{number}"
        fields |= {f"{name}.values": image.ravel(), f"{name}.shape": image.shape}
    return fields


def box(time, kind, x):
    values = {"center.x": x, "center.y": -3, "center.z": 0.9, "heading": 0.25}
    values |= {"size.x": 4.5, "size.y": 2, "size.z": 1.8}
    fields = {f"[LiDARBoxComponent].box.{name}": float(value) for name, value in values.items()}
    return {TIME: time, "[LiDARBoxComponent].type": kind, **fields}


def calibration(laser):
    fields = {
        "extrinsic.transform": matrix(*MOUNTINGS[laser]).ravel(),
        "beam_inclination.min": SPAN[0],
        "beam_inclination.max": SPAN[1],
        "beam_inclination.values": TOP_BEAMS if laser == 1 else None,
    }
    return {LASER: laser} | {f"[LiDARCalibrationComponent].{k}": v for k, v in fields.items()}


def write(split, components, row_group_size=None):
    for component, rows in components.items():
        columns = {"key.segment_context_name": pa.array([SEGMENT] * len(rows), pa.string())}
        for name in rows[0] if rows else ():
            types = IMAGE_TYPES if "range_image" in name else TYPES
            kind = types.get(name, types.get(name.rpartition(".")[2]))
            columns[name] = pa.array([row[name] for row in rows], kind)
        (split / component).mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), split / component / f"{SEGMENT}.parquet", row_group_size)
