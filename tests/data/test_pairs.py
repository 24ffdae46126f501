"""Images beside their labels: the layout, the formats, and masks in the input's geometry."""

import gzip
import os
import time
from pathlib import Path

import cloudpickle
import nibabel
import numpy as np
import pytest
import tifffile
from graphs import segmenter
from PIL import Image

import tvmseg
from tvmseg.data import read_samples
from tvmseg.data.readers.pairs import READER
from tvmseg.errors import TvmsegError
from tvmseg.onnx_metadata import Metadata, write_metadata
from tvmseg.preprocessing import Preprocessing

SHARED = Path(__file__).parents[3] / "shared"
RANDOM = np.random.default_rng(0)
GREY = RANDOM.integers(0, 256, (6, 10), dtype=np.uint8)
DEEP = RANDOM.integers(0, 2**16, (6, 10), dtype=np.uint16)
COLOUR = RANDOM.integers(0, 256, (6, 10, 3), dtype=np.uint8)
VOLUME = RANDOM.integers(-999, 999, (5, 6, 3), dtype=np.int16)
CLASSES = GREY % 3
TRUTH = CLASSES > 0
LZW = {"compression": "tiff_lzw"}
RAS = np.diag([2.0, 3, 4, 1])


def write(path, values=GREY, affine=RAS, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    elif ".nii" in path.name:
        nibabel.Nifti1Image(values, affine, **options).to_filename(path)
    else:
        picture = values if isinstance(values, Image.Image) else Image.fromarray(values)
        picture.save(path, **options)
    return path


def tree(root, names):
    for name in names.split():
        write(root / name)
    return root


def stored(path):
    """The one recording, before any preprocessing."""
    (part,) = (entry.part for entry in read_samples(path).entries)
    (recording,) = cloudpickle.loads(cloudpickle.dumps(part.read))([0])
    assert recording.values.shape == part.frames[0].shape
    return recording


def saved(path, mask, folder):
    part = read_samples(path).entries[0].part
    with part.saver(folder) as save:
        return save(part.frames[0], stored(path), mask)


def labels_of(path):
    return [entry.part.companions for entry in read_samples(path).entries]


def paletted(indices, colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.ravel(colours).tolist())
    return picture


def turned(values, codes):
    """The same volume in space, stored along other axes."""
    axes = nibabel.orientations
    turn = axes.ornt_transform(axes.axcodes2ornt("RAS"), axes.axcodes2ornt(codes))
    volume = nibabel.Nifti1Image(values, RAS).as_reoriented(turn)
    return np.asarray(volume.dataobj), volume.affine


@pytest.fixture
def refusal(capfd, caplog):
    def refusal(path, *model):
        with pytest.raises(TvmsegError) as caught:
            list(read_samples(path, *model))
        assert "\n" not in str(caught.value) and "; " in str(caught.value)
        assert capfd.readouterr() == ("", "") and not caplog.records
        return str(caught.value)

    return refusal


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("images/a.png", "labels/a.png"),
        ("Images/A.TIF", "MASKS/a.png"),
        ("images/a.b.jpg", "masks/a.b_mask.npy"),
        ("images/a_img.bmp", "labels/a-GT.tiff"),
        ("imagesTr/a_0000.nii.gz", "labelsTr/a.nii"),
        ("images/train/Drive/a_0000.npy", "labels/Train/drive/a_0000_seg.png"),
    ],
)
def test_the_label_is_found_from_every_level(tmp_path, image, label):
    tree(tmp_path, f"{image} {label}")
    for named in (image, *Path(image).parents):
        assert labels_of(tmp_path / named) == [(tmp_path / label,)]


def test_a_whole_name_wins_over_one_without_its_ending(tmp_path):
    tree(tmp_path, "images/a.png images/a_gt.png labels/a.png labels/a_gt.png")
    assert [label.name for (label,) in labels_of(tmp_path)] == ["a.png", "a_gt.png"]


def test_the_decathlons_unlabelled_images_are_read_only_when_named(tmp_path):
    tree(tmp_path, "imagesTr/a.nii labelsTr/a.nii imagesTs/b.nii imagesTr/._a.nii")
    write(tmp_path / "imagesTr/a.tvmseg-mask.nii")
    assert [sample.name for sample in read_samples(tmp_path)] == ["imagesTr/a"]
    assert [(each.name, each.truth) for each in read_samples(tmp_path / "imagesTs")] == [
        ("b", None)
    ]


def test_subfolders_are_sequences_unless_they_are_splits(tmp_path):
    for name in ("a", "b", "drive/a", "drive/b", "val/a", "val/b", "val/walk/a", "val/walk/b"):
        tree(tmp_path, f"images/{name}.png labels/{name}.png")
    tree(tmp_path, "more/images/a.png more/masks/a.png")
    sequences = read_samples(tmp_path).sequences
    assert [*map(sequences.index, sequences)] == [0, 1, 2, 2, 4, 5, 6, 6, 8]


@pytest.mark.parametrize(
    ("extra", "problem"),
    [
        ("images/b.png", "has no label"),
        ("images/sub/a.png", "has no label"),
        ("images/a_0001.png", "further channels"),
        ("labels/b.png", "has no image"),
        ("labels/sub/deep/a.png", "has no image"),
        ("labels/a_mask.png", "two labels"),
        ("images/a.tif", "fits both"),
        ("images/b.gif", "format"),
    ],
)
def test_a_file_that_is_not_one_of_a_pair_is_named(tmp_path, refusal, extra, problem):
    assert len(read_samples(tree(tmp_path, "images/a.png labels/a.png"))) == 1
    message = refusal(tree(tmp_path, extra))
    assert problem in message and str(tmp_path / extra) in message


def test_labels_and_masks_together_are_refused(tmp_path, refusal):
    assert "both" in refusal(tree(tmp_path, "images/a.png labels/a.png masks/a.png"))


def test_a_label_must_have_its_images_shape_and_be_exact(tmp_path, refusal):
    write(tmp_path / "labels/a.png", GREY.T)
    assert "(10, 6)" in refusal(tree(tmp_path, "images/a.png"))
    assert "JPEG" in refusal(tree(tmp_path / "lossy", "images/a.jpg labels/a.jpg"))


def test_plots_among_arrays_are_passed_over_and_photographs_are_not(tmp_path):
    tree(tmp_path, "a/x.npy a/plot.png b/overview.png b/run/x.npy c/mean.npy c/1.png c/2.png")
    tree(tmp_path, "d/cover.png d/set/images/x.png d/set/labels/x.png e/1.png e/2.png")
    np.savez(tmp_path / "e/x.npz", input=GREY)
    names = [sample.name for sample in read_samples(tmp_path)]
    assert names == ["a/x", "b/run/x", "c/1", "c/2", "c/mean", "d/set/images/x", "e/x"]
    assert read_samples(tmp_path / "a").entries[0].part.kind == "arrays"
    assert len(read_samples(tmp_path / "a/plot.png")) == 1


def test_a_folder_of_maps_is_not_paired(tmp_path):
    tree(tmp_path, "images/a.png labels/a.png")
    (tmp_path / "images/a.yaml").write_text("image: a.png")
    assert READER.layout(tmp_path) is None and READER.layout(tmp_path / "images") is None


def test_each_folder_is_listed_a_fixed_number_of_times(tmp_path, monkeypatch):
    for number in range(100):
        tree(tmp_path, f"images/{number}.npy labels/{number}.npy")
    time.sleep(0.03)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    assert len(read_samples(tmp_path)) == 100 and len(listed) < 10


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("a.png", GREY, {}),
        ("a.png", DEEP, {}),
        ("a.png", TRUTH, {}),
        ("a.bmp", GREY, {}),
        ("a.tif", TRUTH, {"compression": "group4"}),
        ("a.tif", GREY, LZW),
        ("a.tif", DEEP, LZW),
        ("a.tif", DEEP / np.float32(7), LZW),
        ("a.tif", DEEP / np.float32(7), {"compression": "tiff_deflate", "tiffinfo": {317: 3}}),
        ("a.nii", VOLUME, {}),
    ],
)
def test_values_are_read_as_saved(tmp_path, name, values, options):
    recording = stored(write(tmp_path / name, values, **options))
    np.testing.assert_array_equal(recording.values, values)
    assert recording.stored_as == values.dtype.name


@pytest.mark.parametrize("dtype", ["int8", ">i2", "int64", "float64"])
@pytest.mark.parametrize("shape", [(9, 10), (9, 10, 1), (5, 6, 3), (3, 2, 5, 3)])
def test_a_tiff_may_have_any_rank_and_type(tmp_path, dtype, shape):
    values = (VOLUME // 9).reshape(shape).astype(dtype)
    tifffile.imwrite(path := tmp_path / "a.tif", values, photometric="minisblack")
    np.testing.assert_array_equal(stored(path).values, values)
    mask = tifffile.imread(saved(path, values > 0, tmp_path))
    np.testing.assert_array_equal(mask, 255 * (values > 0))


def test_the_pages_of_a_tiff_are_a_volume(tmp_path):
    pages = np.stack([DEEP, DEEP // 2, DEEP // 3])
    others = [*map(Image.fromarray, pages[1:])]
    write(tmp_path / "a.tif", DEEP, save_all=True, append_images=others, **LZW)
    for page in pages:
        tifffile.imwrite(tmp_path / "b.tif", page, append=True)
    tifffile.imwrite(tmp_path / "b.tif", GREY[::2], append=True, subfiletype=1)
    for name in ("a.tif", "b.tif"):
        np.testing.assert_array_equal(stored(tmp_path / name).values, pages)


@pytest.mark.parametrize("values", [GREY, TRUTH])
def test_a_tiffs_numbers_do_not_depend_on_its_compression(tmp_path, values):
    plain = write(tmp_path / "a.tif", values, tiffinfo={262: 0})
    packed = write(tmp_path / "b.tif", values, tiffinfo={262: 0}, **LZW)
    np.testing.assert_array_equal(stored(packed).values, tifffile.imread(plain))


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *(("a.png", mode, {}) for mode in ("RGB", "RGBA", "P", "LA")),
        *(("a.tif", mode, each) for mode in ("RGB", "RGBA", "LA") for each in ({}, LZW)),
        ("a.tif", "YCbCr", {"compression": "jpeg"}),
        ("a.jpg", "RGB", {}),
        ("a.jpg", "CMYK", {}),
        ("a.bmp", "P", {}),
    ],
)
def test_colour_becomes_grey(tmp_path, name, mode, options):
    path = write(tmp_path / name, Image.fromarray(COLOUR).convert(mode), **options)
    with Image.open(path) as picture:
        expected = picture.convert("RGB").convert("L")
    np.testing.assert_allclose(stored(path).values, expected, atol=0.51)


def test_a_photograph_is_read_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    upright = np.rot90(stored(write(tmp_path / "a.jpg")).values, -1)
    np.testing.assert_array_equal(stored(write(tmp_path / "b.jpg", exif=exif)).values, upright)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    "label",
    [
        CLASSES,
        TRUTH,
        CLASSES.astype(np.uint16) * 256,
        np.dstack([0 * GREY, 0 * GREY, CLASSES]),
        np.dstack([0 * GREY, 0 * GREY, CLASSES, 0 * GREY + 255]),
        np.dstack([0 * COLOUR, CLASSES]),
        np.dstack([0 * COLOUR + 255, CLASSES]),
        paletted(CLASSES, [(0, 0, 0), (0, 0, 0), (9, 0, 0)]),
        paletted(CLASSES, [(68, 1, 84), (0, 9, 0), (9, 0, 0)]),
        paletted(~TRUTH, [(255, 255, 255), (0, 0, 0)]),
    ],
)
def test_a_label_is_positive_where_it_is_not_background(tmp_path, label, suffix):
    write(tmp_path / f"labels/a{suffix}", label)
    np.testing.assert_array_equal(stored(write(tmp_path / "images/a.png")).truth, TRUTH)


@pytest.mark.parametrize(("image", "label"), [("LPS", "LPS"), ("SRA", "PIL"), ("ILA", None)])
def test_volumes_reach_the_model_in_one_orientation_and_return_in_their_own(tmp_path, image, label):
    values, affine = turned(VOLUME, image)
    path = write(tmp_path / "images/a.nii.gz", values, affine)
    if label:
        write(tmp_path / "labels/a.nii", *turned(np.uint8(VOLUME > 0), label))
    else:
        write(tmp_path / "labels/a.npy", values > 0)
    np.testing.assert_array_equal(stored(path).values, VOLUME)
    np.testing.assert_array_equal(stored(path).truth, VOLUME > 0)
    mask = nibabel.load(saved(path, VOLUME > 0, tmp_path))
    np.testing.assert_array_equal(mask.dataobj, values > 0)
    np.testing.assert_array_equal(mask.affine, affine)
    np.testing.assert_array_equal(np.load(saved(path, VOLUME, tmp_path)), values)
    assert np.load(saved(path, np.ones(2, bool), tmp_path)).shape == (2,)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_scaling_is_applied_and_does_not_reach_the_mask(tmp_path, kind):
    values, affine = GREY[..., None, None] / 7 - 3, np.diag([-2.0, 3, 4, 1])
    for name, each in (("images", values), ("labels", CLASSES[..., None] * 3.0)):
        (tmp_path / name).mkdir()
        kind(each, affine, dtype=np.int16).to_filename(tmp_path / name / "a.nii")
    np.testing.assert_allclose(stored(tmp_path).values, values[::-1, :, 0, 0], atol=1e-3)
    np.testing.assert_array_equal(stored(tmp_path).truth, TRUTH[::-1])
    mask = nibabel.load(saved(tmp_path, TRUTH[::-1], tmp_path))
    assert type(mask) is kind and mask.get_data_dtype() == np.uint8
    assert mask.header.get_zooms()[:3] == (2, 3, 4)
    np.testing.assert_array_equal(mask.get_fdata(), TRUTH[..., None, None])


def test_a_label_that_lies_elsewhere_is_refused(tmp_path, refusal):
    write(tmp_path / "labels/a.nii", affine=np.diag([-2.0, 3, 4, 1]))
    assert "affines" in refusal(tree(tmp_path, "images/a.nii"))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".nii", ".nii.gz", ".npy"])
@pytest.mark.parametrize("damage", ["empty", "cut", "header", "mislabelled"])
def test_a_damaged_file_is_named(tmp_path, refusal, suffix, damage):
    values = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    write(tmp_path / "labels/a.png", values)
    whole = (path := write(tmp_path / f"images/a{suffix}", values)).read_bytes()
    other = write(tmp_path / "a.gif").read_bytes()
    damaged = {"empty": b"", "cut": whole[:-999], "header": whole[:20], "mislabelled": other}
    path.write_bytes(damaged[damage])
    assert str(path) in refusal(tmp_path)


def test_a_volume_that_has_lost_pages_or_bits_is_refused(tmp_path, refusal):
    others = [Image.fromarray(DEEP)] * 5
    path = write(tmp_path / "a.tif", DEEP, save_all=True, append_images=others, **LZW)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "damaged" in refusal(path)
    plain = write(tmp_path / "a.nii", np.tile(VOLUME, 200)).read_bytes()
    zipped = bytearray(gzip.compress(plain, 0))
    zipped[-20] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(zipped)
    assert "damaged" in refusal(tmp_path / "a.nii.gz")


def test_bad_values_are_refused(tmp_path, refusal):
    assert "NaN" in refusal(write(tmp_path / "a.nii", np.full((3, 3), np.nan)))
    write(tmp_path / "labels/a.nii", GREY / 255)
    assert "fractional" in refusal(write(tmp_path / "images/a.nii"))
    assert "map_server" in refusal(write(tmp_path / "map.png"), Preprocessing((6, 10), 0.1))


def test_a_ct_volume_is_accepted_by_its_header_and_a_larger_one_is_not(tmp_path, refusal):
    header, path = nibabel.Nifti1Header(), tmp_path / "a.nii"
    header.set_data_shape((512, 512, 600))
    path.write_bytes(header.binaryblock + bytes(4))
    assert len(read_samples(path)) == 1
    header.set_data_shape((512, 512, 1025))
    path.write_bytes(header.binaryblock + bytes(4))
    assert "268,435,456 cells" in refusal(path)


def test_run_and_evaluate_work_in_each_inputs_own_geometry(tmp_path):
    case = segmenter((16, 24), c=20)
    write_metadata(case.model, Metadata(Preprocessing(case.shape, resize=True, normalise=True)))
    bundle, data = case.compile(tmp_path), tmp_path / "data"
    values = np.random.default_rng(1).integers(0, 256, case.shape, np.uint8)
    expected = case.scores((values[None] - values.mean()) / values.std())[0] > case.threshold
    assert 0.1 < expected.mean() < 0.9
    large = values.repeat(2, 0).repeat(2, 1)
    write(data / "images/a.png", values)
    write(data / "images/b.tif", values.astype(np.uint16) * 200 + 5, dpi=(50, 70), **LZW)
    write(data / "images/c.nii.gz", values[::-1] / 3, np.diag([-2.0, 3, 4, 1]))
    write(data / "images/d.npy", large)
    write(data / "images/e.bmp", values)

    paths = tvmseg.run(bundle, data / "images", out=tmp_path / "out", pictures=False).masks
    endings = [path.name.partition(".tvmseg-mask")[2] for path in paths]
    assert endings == [".png", ".tif", ".nii.gz", ".npy", ".png"]
    for path in (paths[0], paths[1], paths[4]):
        with Image.open(path) as picture:
            np.testing.assert_array_equal(picture, 255 * expected)
            assert picture.info.get("dpi", (50, 70)) == (50, 70)
    np.testing.assert_array_equal(nibabel.load(paths[2]).dataobj, expected[::-1])
    assert (np.load(paths[3]) == expected.repeat(2, 0).repeat(2, 1)).mean() > 0.9

    (data / "masks").mkdir()
    for path in paths:
        path.rename(data / "masks" / path.name.replace(".tvmseg-", "_"))
    score = tvmseg.evaluate(bundle, data)
    assert (score.samples, score.iou, score.labelled_cells) == (5, 1, 8 * values.size)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the shared data is absent")
def test_the_decathlons_hippocampi():
    root = SHARED / "data/msd_hippocampus"
    data = read_samples(root)
    assert len(set(data.sequences)) == 260
    assert data.preprocessing == Preprocessing((32, 48, 32), resize=True, normalise=True)
    for sample in data.only(np.arange(260) % 20 == 0):
        own, name = sample.origin.recording, sample.origin.part.path.name
        image, label = (nibabel.load(root / each / name) for each in ("images", "labels"))
        np.testing.assert_array_equal(own.values, image.get_fdata())
        np.testing.assert_array_equal(own.truth, label.get_fdata() > 0)
