import sqlite3
import sys
import tracemalloc
from contextlib import closing
from functools import cache
from itertools import combinations
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from rosbags import interfaces, rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import tvmseg
from tvmseg.data import read_samples
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing

SHARED = Path(__file__).parents[3] / "shared"
MODEL = Preprocessing((48, 64), 0.1)
GRID, UPDATE = "nav_msgs/msg/OccupancyGrid", "map_msgs/msg/OccupancyGridUpdate"
STORAGES = "ros1", "sqlite3", "mcap"
NEVER = interfaces.QosTime(0, 0)
LATCHED = interfaces.Qos(
    *(interfaces.QosHistory.KEEP_LAST, 1, interfaces.QosReliability.RELIABLE),
    *(interfaces.QosDurability.TRANSIENT_LOCAL, NEVER, NEVER),
    *(interfaces.QosLiveliness.AUTOMATIC, NEVER, False),
)


@cache
def store(is_ros1):
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    fields = "std_msgs/Header header", "int32 x", "int32 y", "uint32 width", "uint32 height"
    types.register(get_types_from_msg("\n".join([*fields, "int8[] data"]), UPDATE))
    return types


def message(is_ros1, second, cells, at=None, resolution=0.1, size=None):
    """`cells[y, x]` as a grid, or as an update `at` an x and a y. Text is another message."""
    types = store(is_ros1).types
    new = {name.rpartition("/")[2]: kind for name, kind in types.items()}
    new["Time"] = types["builtin_interfaces/msg/Time"]
    if isinstance(cells, str):
        return new["String"](cells)
    data, size = np.int8(cells).ravel(), size or np.shape(cells)[::-1]
    header = new["Header"](*[second] * is_ros1, new["Time"](second, 7), "odom")
    if at:
        return new["OccupancyGridUpdate"](header, *at, *size, data)
    pose = new["Pose"](new["Point"](1.0, -2.0, 0.0), new["Quaternion"](0.0, 0.0, 0.6, 0.8))
    info = new["MapMetaData"](new["Time"](3, 4), resolution, *size, pose)
    return new["OccupancyGrid"](header, info, data)


def save_bag(folder, storage, events, compression=()):
    """Each event is a topic, a second, cells, and optionally more arguments of `message`."""
    is_ros1 = storage == "ros1"
    types, connections = store(is_ros1), {}
    folder.mkdir(exist_ok=True)
    if is_ros1:
        writer, offer = rosbag1.Writer(path := folder / "drive.bag"), {"latching": 1}
    else:
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer = rosbag2.Writer(path := folder / "drive", version=9, storage_plugin=plugin)
        offer = {"offered_qos_profiles": [LATCHED]}
    if compression:
        writer.set_compression(*compression)
    with writer:
        for topic, second, cells, *options in events:
            each = message(is_ros1, second, cells, **dict(*options))
            kind = each.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=types, **offer)
            encode = types.serialize_ros1 if is_ros1 else types.serialize_cdr
            writer.write(connections[topic], second * 10**9 + 99, encode(each, kind))
    return path


def grids_in(path):
    """Each grid's data, and all else about it."""
    with AnyReader([path]) as reader:
        for link, time, data in reader.messages():
            if link.msgtype == GRID:
                grid = reader.deserialize(data, GRID)
                about = link.topic, link.ext, time, repr(grid.header), repr(grid.info)
                yield grid.data.reshape(grid.info.height, grid.info.width), about


def part_of(path):
    return cloudpickle.loads(cloudpickle.dumps(read_samples(path, MODEL).entries[0].part))


def drawn(cells):
    return np.float32(np.where(np.equal(cells, -1), 50, cells)[::-1]) / np.float32(100)


def refusal(path):
    with pytest.raises(TvmsegError) as raised:
        list(read_samples(path, MODEL))
    assert "\n" not in str(raised.value) and str(path) in str(raised.value)
    return str(raised.value)


def random_cells(*shape):
    return np.random.default_rng(sum(shape)).integers(-1, 101, shape)


@pytest.mark.parametrize(
    ("storage", "lone"),
    [("ros1", ""), ("sqlite3", ""), ("mcap", ""), ("sqlite3", ".db3"), ("mcap", ".mcap")],
)
def test_run_writes_a_bag_like_its_input(tmp_path, small, small_bundle, storage, lone):
    cells = random_cells(64, 48)
    events = [("/map", 1, cells), ("/chat", 2, "hello"), ("/local/costmap", 2, random_cells(5, 9))]
    path = save_bag(tmp_path, storage, [*events, ("/map", 3, random_cells(70, 100))])
    if lone:
        path = (path / f"drive{lone}").rename(tmp_path / f"drive{lone}")
    for _ in range(2):
        (written,) = tvmseg.run(small_bundle, path, out=tmp_path / "out", pictures=False).masks
    assert [*(tmp_path / "out").iterdir()] == [written]
    assert written.name == f"drive.tvmseg-mask{path.suffix}"
    assert sorted(f.suffix for f in written.glob("*")) == sorted(f.suffix for f in path.glob("*"))
    masks, about = zip(*grids_in(written), strict=True)
    assert list(about) == [each for _, each in grids_in(path)]
    assert np.unique(masks[0]).tolist() == [0, 100]
    small.check_masks(masks[0].T[::-1, ::-1] == 100, drawn(cells).T[None, ::-1])


@pytest.mark.parametrize("storage", STORAGES)
def test_any_subset_of_frames_has_its_updates_applied(tmp_path, small_bundle, storage):
    events = [
        ("/a", 1, [[0, 0, 0], [0, 0, -1]]),
        ("/b", 2, [[7]], {"resolution": 0.05}),
        ("/a_updates", 3, [[10, 20]], {"at": (1, 0)}),
        ("/a_updates", 3, [[30], [40]], {"at": (0, 0)}),
        ("/a", 4, [[100]]),
        ("/b_updates", 5, [[8]], {"at": (0, 0)}),
    ]
    patched = [[0, 10, 20], [0, 0, -1]], [[30, 10, 20], [40, 0, -1]]
    expected = [events[0][2], [[7]], *patched, [[100]], [[8]]]
    part = part_of(path := save_bag(tmp_path, storage, events))
    assert [frame.name[6:] for frame in part.frames] == [
        f"000{n}-{t}" for n, t in enumerate("abaaab")
    ]
    assert [frame.cell_size for frame in part.frames[:2]] == [0.1, 0.05]
    assert len({frame.sequence for frame in part.frames}) == 1
    for numbers in [range(6), *combinations(range(6), 1), *combinations(range(6), 2)]:
        found = [each.values.tolist() for each in list(part.read(numbers))]
        assert found == [drawn(expected[number]).tolist() for number in numbers]
    (written,) = tvmseg.run(small_bundle, path, out=tmp_path / "out", pictures=False).masks
    for (_, (topic, _, time, header, _)), event in zip(grids_in(written), events, strict=True):
        assert (topic, time) == (event[0][:2], event[1] * 10**9 + 99)
        assert f"sec={event[1]}, nanosec=7" in header


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        ("ros1", [rosbag1.Writer.CompressionFormat.LZ4]),
        ("sqlite3", [rosbag2.CompressionMode.FILE, rosbag2.CompressionFormat.ZSTD]),
        ("mcap", [rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD]),
    ],
)
def test_a_compressed_bag_is_read(tmp_path, storage, compression):
    save_bag(tmp_path, storage, [("/map", 1, [[1, 2]])], compression)
    np.testing.assert_array_equal(next(part_of(tmp_path).read([0])).values, drawn([[1, 2]]))


def test_an_old_bag_needs_no_message_definitions(tmp_path):
    path = save_bag(tmp_path, "sqlite3", [("/map", 1, [[1, 2]])])
    with closing(sqlite3.connect(path / "drive.db3")) as database:
        database.executescript("DROP TABLE message_definitions; DROP TABLE schema")
    np.testing.assert_array_equal(next(part_of(tmp_path).read([0])).values, drawn([[1, 2]]))


@pytest.mark.parametrize("storage", STORAGES)
def test_reading_does_not_hold_the_bag(tmp_path, storage):
    cells = np.zeros((400, 500))
    part = part_of(save_bag(tmp_path, storage, [("/map", n, cells) for n in range(100)]))
    tracemalloc.start()
    count = sum(1 for _ in part.read(range(100)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 100 and peak < 50 * cells.size


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (("/map", 2, [[101]]), "'/map' at 2.000 s .* holds 101; give 0 to 100 or -1"),
        (("/map", 2, [[-2]]), "holds -2"),
        (("/map", 2, [[0]], {"size": (2, 3)}), "1 values for 2×3 cells"),
        (("/map", 2, [[0]], {"size": (2**31, 2**31)}), "give a map of 1 to"),
        (("/map", 2, [[]]), "0×1 cells"),
        (("/map", 2, [[0]], {"resolution": 0.0}), "resolution of 0"),
        (("/map_updates", 2, [[0, 0]], {"at": (1, 0)}), "outside its grid"),
        (("/map_updates", 2, [[0]], {"at": (-2, 0)}), "outside its grid"),
        (("/map_updates", 2, [[120]], {"at": (0, 0)}), "holds 120"),
        (("/other_updates", 2, [[0]], {"at": (0, 0)}), "record '/other' too"),
    ],
)
def test_a_bad_message_is_named(tmp_path, event, cause):
    path = save_bag(tmp_path, "ros1", [("/map", 1, [[0, 0]]), event])
    with pytest.raises(TvmsegError, match=cause):
        read_samples(path, MODEL)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_bad_bag_is_named(tmp_path, storage):
    assert "holds no nav_msgs" in refusal(save_bag(tmp_path / "a", storage, [("/chat", 1, "hi")]))
    path = save_bag(tmp_path, storage, [("/map", 1, random_cells(200, 200))])
    file = next(path.glob("drive.*"), path)
    whole = file.read_bytes()
    for content in whole[:-9000], whole[:20], b"", b"\xff" * 99:
        file.write_bytes(content)
        refusal(path)
        refusal(file)


def test_messages_that_the_metadata_hides_are_not_dropped(tmp_path):
    path = save_bag(tmp_path, "mcap", [("/a", 1, [[0]]), ("/b", 2, [[0]])])
    metadata = path / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("name: /b", "name: /c"))
    assert "lists 2 grids, but only 1" in refusal(path)


def test_a_path_that_sqlite_would_misread_is_refused(tmp_path):
    path = save_bag(tmp_path, "sqlite3", [("/map", 1, [[0]])])
    assert "has '#' in its path" in refusal(path.rename(tmp_path / "run #2"))


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    path = save_bag(tmp_path, "ros1", [("/map", 1, [[0]])])
    monkeypatch.setitem(sys.modules, "rosbags.rosbag1", None)
    assert "tvmseg[formats]" in refusal(path)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the shared data is absent")
def test_a_real_bag(tmp_path, small_bundle):
    path = SHARED / "data" / "ros_maps" / "bags" / "base_cmaps.bag"
    grids, about = zip(*grids_in(path), strict=True)
    for found, cells in zip(part_of(path).read([0, 1]), grids, strict=True):
        np.testing.assert_array_equal(found.values, drawn(cells))
    result = tvmseg.run(small_bundle, path, out=tmp_path)
    assert tuple(each for _, each in grids_in(*result.masks)) == about
    assert len(result.pictures) == 2
