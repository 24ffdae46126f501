from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import yaml
from PIL import Image

import tvmseg
from tvmseg.data import read_samples
from tvmseg.errors import TvmsegError
from tvmseg.preprocessing import Preprocessing

SHARED = Path(__file__).parents[3] / "shared"
MODEL = Preprocessing((48, 64), 0.1)
KEYS = {"resolution": 0.1, "origin": [-1.5, 2.0, 0.3], "negate": 0}
THRESHOLDS = {"occupied_thresh": 0.65, "free_thresh": 0.25}


def save_map(path, pixels=((0, 205, 254),), ending=".pgm", **keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(pixels, Image.Image):
        pixels = Image.fromarray(np.asarray(pixels, getattr(pixels, "dtype", np.uint8)))
    pixels.save(image := path.with_suffix(ending))
    fields = {"image": image.name} | KEYS | THRESHOLDS | keys
    path.write_text(yaml.safe_dump({k: v for k, v in fields.items() if v is not None}))
    return path


def recording(path):
    part = read_samples(path, MODEL).entries[0].part
    return next(cloudpickle.loads(cloudpickle.dumps(part)).read([0]))


def refusal(path):
    with pytest.raises(TvmsegError) as raised:
        list(read_samples(path, MODEL))
    assert "\n" not in str(raised.value) and "; " in str(raised.value)
    return str(raised.value)


def random_greys(shape):
    return np.random.default_rng(1).choice(np.uint8([0, 205, 254]), shape)


def probabilities(greys):
    return np.select([greys == 0, greys == 205], [1, 0.5], 0).astype(np.float32)


def palette_image():
    image = Image.fromarray(np.uint8([[0, 1, 2]]))
    image.putpalette([254] * 3 + [0] * 3 + [205] * 3)
    return image


FULL_SCALE = {"mode": "scale", "free_thresh": 0, "occupied_thresh": 1}


@pytest.mark.parametrize(
    ("pixels", "keys", "expected"),
    [
        ([[0, 89, 90, 191, 192, 204, 205, 255]], {}, [1, 1, 0.5, 0.5, 0, 0, 0.5, 0]),
        ([[0, 100, 205, 255]], {"negate": 1}, [0, 0.5, 1, 1]),
        ([[0, 255]], {"negate": True, "mode": "Trinary"}, [0, 1]),
        ([[0, 51, 204, 205, 255]], FULL_SCALE, [1, 0.8, 0.2, 0.2, 0]),
        ([[51, 102, 153, 205]], {"mode": "scale", "occupied_thresh": 0.75}, [1, 0.7, 0.3, 0]),
        ([[0, 37, 100, 101, 255]], {"mode": "raw", "negate": 1}, [0, 0.37, 1, 0.5, 0.5]),
        ([[(0, 255, 0), (255, 0, 255), (205,) * 3]], {"ending": ".bmp"}, [1, 0.5, 0.5]),
        ([[(0, 255), (0, 0), (255, 254)]], {"ending": ".png"} | FULL_SCALE, [1, 0.5, 0.5]),
        ([[(205,) * 3 + (255,), (0, 0, 0, 255), (0,) * 4]], {"ending": ".png"}, [0.5, 1, 0.5]),
        (np.uint16([[255, 205 * 257, 65535]]), {}, [1, 0.5, 0]),
        (np.uint16([[255, 205 * 257, 65535]]), {"ending": ".png"}, [1, 0.5, 0]),
        (np.array([[False, True]]), {"ending": ".png"}, [1, 0]),
        (palette_image(), {"ending": ".png"}, [0, 1, 0.5]),
    ],
)
def test_pixels_mean_what_they_do_to_map_server(tmp_path, pixels, keys, expected):
    values = recording(save_map(tmp_path / "a.yaml", pixels, **keys)).values
    np.testing.assert_array_equal(values, np.float32([expected]))


def test_a_map_may_be_typed_by_hand(tmp_path):
    (tmp_path / "a.pgm").write_text("P2\n# drawn\n2 1\n15\n0 15\n")
    (path := tmp_path / "elsewhere" / "a.YML").parent.mkdir()
    path.write_text(
        f"\ufeffimage:\t{tmp_path}/a.pgm\r\nresolution: 5e-2\t# m\r\norigin: [0, 0, -nan]\r\n"
        "negate: false\r\noccupied_thresh: '0.65'\r\nfree_thresh: .196\r\nfloor: 3\r\n"
    )
    found = recording(tmp_path)
    assert (found.values.tolist(), found.resolution) == ([[1, 0]], 0.05)


def test_a_folder_gives_each_map_once_and_passes_other_yaml_over(tmp_path):
    save_map(tmp_path / "a.yaml", resolution=0.05)
    save_map(tmp_path / "b.yaml", ending=".png")
    others = "image: ros:humble\nscript: make", "costmap:\n  resolution: 1", "%YAML:1.0\nfx: 1", ""
    for number, text in enumerate(others):
        (tmp_path / f"other{number}.yaml").write_text(text)
    samples = read_samples(tmp_path)
    assert [sample.name for sample in samples] == ["a", "b"]
    assert len(set(samples.sequences)) == 2
    assert samples.preprocessing == Preprocessing((256, 256), 0.05)
    assert "does not describe a map" in refusal(tmp_path / "other1.yaml")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"image": None}, "image: Field required"),
        ({"image": "gone.png"}, "gone.png, which is not there"),
        ({"image": "x" * 300}, "too long"),
        ({"resolution": None}, "resolution: Field required"),
        ({"resolution": "0,05"}, "resolution"),
        ({"resolution": 0}, "resolution"),
        ({"resolution": float("nan")}, "resolution"),
        ({"resolution": 1e6}, "resolution is in metres"),
        ({"origin": [0, 0]}, "origin"),
        ({"mode": "binary"}, "mode"),
        ({"occupied_thresh": 65}, "occupied_thresh"),
        ({"free_thresh": 0.9}, "free_thresh is above"),
        ({"note": "x" * 70_000}, "65,536 bytes"),
    ],
)
def test_a_broken_key_is_named(tmp_path, keys, cause):
    path = save_map(tmp_path / "a.yaml", ending=".png", **keys)
    assert cause in (message := refusal(tmp_path)) and str(path) in message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", b"", "is empty"),
        ("a.yaml", b"image: a.pgm\n", "resolution"),
        ("b.yaml", b"image: a.pgm\norigin: [0, 0", "line 2"),
        ("b.yaml", b"image: !!python/name:os.getcwd ''", "line 1"),
        ("a.pgm", b"", "is empty"),
        ("a.pgm", b"P5 9 9 255 cut", "damaged"),
        ("a.pgm", b"text", "damaged"),
        ("a.pgm", b"P5 12000 12000 255 ", "134,217,728"),
        ("a.pgm", b"P5 999999 999999 255 ", "134,217,728"),
        ("bare.pgm", b"P5 1 1 255 x", "add bare.yaml"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, content, cause):
    save_map(tmp_path / "a.yaml")
    (tmp_path / name).write_bytes(content)
    assert cause in (message := refusal(tmp_path)) and str(tmp_path / name) in message


@pytest.mark.parametrize("encoding", ["float32", "ros"])
def test_run_writes_the_models_mask_as_a_map(tmp_path, small, small_bundle, encoding):
    bundle = small.compile(tmp_path, input="ros") if encoding == "ros" else small_bundle
    name, greys = "hall #2: étage", random_greys((64, 48))
    save_map(tmp_path / "maps" / f"{name}.yaml", greys)
    save_map(tmp_path / "maps" / "large.yaml", random_greys((70, 100)))
    for _ in range(2):
        result = tvmseg.run(bundle, tmp_path / "maps", out=tmp_path / "maps")
    assert [path.name for path in result.masks] == [
        f"{each}.tvmseg-mask.yaml" for each in (name, "large")
    ]
    written = yaml.safe_load(text := result.masks[0].read_text("utf-8"))
    assert written.items() >= KEYS.items() and "negate: 0" in text
    mask = np.asarray(Image.open(tmp_path / "maps" / written["image"])) == 0
    small.check_masks(mask.T[::-1], probabilities(greys).T[None, ::-1])
    assert 0 < mask.mean() < 1
    np.testing.assert_array_equal(recording(result.masks[0]).values, mask)
    assert recording(result.masks[1]).values.shape == (70, 100)


@pytest.fixture
def labelled(tmp_path):
    save_map(tmp_path / "images" / "a.yaml", random_greys((70, 100)))
    (tmp_path / "masks").mkdir()
    truth = np.random.default_rng(2).random((70, 100)) < 0.2
    Image.fromarray(truth.astype(np.uint8) * 3).save(tmp_path / "masks" / "a.png")
    return truth


def test_evaluation_counts_each_cell_of_a_labelled_map_once(tmp_path, labelled, small_bundle):
    scores = tvmseg.evaluate(small_bundle, tmp_path)
    (path,) = tvmseg.run(small_bundle, tmp_path, out=tmp_path / "out", pictures=False).masks
    mask = np.asarray(Image.open(path.with_suffix(".pgm"))) == 0
    assert (scores.labelled_cells, scores.positive_cells) == (7000, labelled.sum())
    assert scores.iou == pytest.approx((mask & labelled).sum() / (mask | labelled).sum())


def test_labels_may_be_painted_on_a_transparent_layer(tmp_path, labelled):
    layer = np.where(labelled[..., None], [0, 0, 1, 255], [255, 255, 255, 0])
    Image.fromarray(layer.astype(np.uint8)).save(tmp_path / "masks" / "a.png")
    np.testing.assert_array_equal(recording(tmp_path).truth, labelled)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("images/b.yaml", "b.yaml has no labels"),
        ("images/b.png", "b.png belongs to no map"),
        ("masks/b.png", "b.png belongs to no map"),
        ("masks/a.bmp", "both label"),
        ("masks/a.png", "a.png has 3×2 pixels"),
        ("images/more/b.yaml", "more is a folder"),
    ],
)
def test_an_unpaired_file_is_named(tmp_path, labelled, extra, cause):
    if extra.endswith(".yaml"):
        save_map(tmp_path / extra)
    else:
        Image.new("L", (3, 2)).save(tmp_path / extra)
    assert cause in refusal(tmp_path)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the shared data is absent")
def test_real_maps():
    maps = SHARED / "data" / "ros_maps"
    for name, (height, width) in ("depot", (307, 604)), ("tb3_sandbox", (384, 384)):
        path = maps / "nav2_bringup" / f"{name}.yaml"
        greys = np.frombuffer(path.with_suffix(".pgm").read_bytes()[-height * width :], np.uint8)
        expected = probabilities(greys.reshape(height, width))
        np.testing.assert_array_equal(recording(path).values, expected)
    folders = [maps / name for name in ("map_server_test", "nav2_bringup", "willow")]
    assert len({sample.sequence for sample in read_samples(folders, (256, 256))}) == 7
    assert "willow_costmap.pgm is a map's image without its YAML" in refusal(maps)
