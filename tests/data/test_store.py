"""Reading a store gives what its files gave, or an error that names it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

import tvmseg
from tvmseg import TvmsegError
from tvmseg.data import read_samples
from tvmseg.data.store.header import read_header
from tvmseg.data.store.index import read_index, write_index
from tvmseg.preprocessing import Preprocessing

FORMAT_1 = Path(__file__).parent / "format-1"


def fields(sample):
    arrays = sample.tensor, sample.truth, sample.labelled
    cells = [None if a is None else (a.dtype, a.shape, a.tobytes()) for a in arrays]
    return sample.name, sample.sequence, sample.stored_as, cells


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """152 samples of every sort, which make two whole chunks and a short one."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    values = rng.normal(size=(70, 3, 4, 5)).astype(np.float32)
    values[0, 0, 0, :3] = -0.0, 1e-45, 3e15
    np.savez(folder / "a.npz", inputs=values, truths=values > 0, labelled=values < 1)
    zeros = np.zeros((80, 3, 4, 5), np.uint8)
    np.savez(folder / "b.npz", inputs=zeros, truths=zeros, sequences=np.arange(80) // 10)
    np.save(folder / "café.npy", values[1].astype(np.float16))
    np.savez(folder / "not-utf8-\udcff.npz", input=values[2], labelled=values[2] > 0)
    return folder


@pytest.fixture(scope="module")
def made(data, tmp_path_factory):
    return tvmseg.prepare(data, out=tmp_path_factory.mktemp("made") / "store", workers=2).store


@pytest.fixture
def store(made, tmp_path):
    return Path(shutil.copytree(made, tmp_path / "any name.npz"))


def edit_header(store, **changes):
    group = json.loads((store / "zarr.json").read_text())
    group["attributes"]["tvmseg"] |= changes
    (store / "zarr.json").write_text(json.dumps(group))


def test_a_store_gives_the_samples_of_its_files_bit_for_bit(data, store):
    expected, found = read_samples(data), read_samples(store)
    assert (found.sequences, found.preprocessing) == (expected.sequences, expected.preprocessing)
    # Held together, so that none may share the reader's buffer.
    assert [*map(fields, list(found))] == [*map(fields, expected)]
    assert len(read_samples(store.parent)) == 152


@pytest.mark.parametrize("rows", [[0], [151], [63, 64], [5, 130, 150]])
def test_any_rows_can_be_read(data, store, rows):
    flags = np.isin(np.arange(152), rows)
    expected, found = (read_samples(path).only(flags) for path in (data, store))
    assert [*map(fields, found)] == [*map(fields, expected)]


def test_zarr_itself_reads_the_same(data, store):
    group, samples = zarr.open_group(store, mode="r"), list(read_samples(data))
    assert group["tensors"][:].tobytes() == np.stack([s.tensor for s in samples]).tobytes()
    assert np.array_equal(group["truths"][:150], [s.truth for s in samples[:150]])
    assert np.array_equal(group["labelled"][:70], [s.labelled for s in samples[:70]])
    assert json.loads(group["index"][:].tobytes())["names"] == [s.name for s in samples]
    assert group.attrs["tvmseg"]["format"] == 1


def test_samples_are_not_preprocessed_twice(data, tmp_path):
    tvmseg.prepare(data, out=tmp_path / "store", shape=(4, 4, 4), normalise=True)
    wanted = Preprocessing((4, 4, 4), resize=True, normalise=True)
    found = read_samples(tmp_path / "store", wanted)
    assert [*map(fields, found)] == [*map(fields, read_samples(data, wanted))]
    with pytest.raises(TvmsegError, match="prepare the data again"):
        read_samples(tmp_path / "store", (4, 4, 4))


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    "name", ["tensors/c.1.0.0.0", "truths/c.2.0.0.0", "labelled/c.2.0.0.0", "index/c.0"]
)
@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        flip_a_bit,
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:-5]),
        lambda file: shutil.copy(file.parents[1] / "truths/c.0.0.0.0", file),
    ],
    ids=["missing", "flipped", "empty", "cut", "swapped"],
)
def test_a_damaged_chunk_is_an_error(store, name, damage):
    damage(store / name)
    with pytest.raises(TvmsegError, match=f"the store {store} is damaged .{name}"):
        list(read_samples(store))


@pytest.mark.parametrize(
    "damage",
    [
        lambda store: (store / "zarr.json").unlink(),
        lambda store: (store / "zarr.json").write_text('{"zarr_f'),
        lambda store: edit_header(store, chunk_rows=0),
        lambda store: edit_header(store, samples="many"),
        lambda store: edit_header(store, format=None),
    ],
)
def test_a_store_with_a_damaged_header_is_not_passed_over(store, damage):
    damage(store)
    with pytest.raises(TvmsegError, match=f"the store {store} is damaged .zarr.json"):
        read_samples(store.parent)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"finished": False}, "unfinished; run the same prepare again"),
        ({"format": 2, "preprocessing": "new"}, "newer format.*upgrade tvmseg"),
        ({"preprocessing": {"format": 2}}, "upgrade tvmseg"),
    ],
)
def test_an_unfinished_or_newer_store_is_refused(store, change, message):
    edit_header(store, **change)
    with pytest.raises(TvmsegError, match=message):
        read_samples(store)


@pytest.mark.parametrize("name", ["/a", "../a", "a/../../b"])
def test_a_name_cannot_lead_out_of_the_results_folder(store, tmp_path, name):
    header = read_header(store)
    index = read_index(store, header)
    index.names[7] = name
    write_index(store, header, index, tmp_path)
    with pytest.raises(TvmsegError, match="name leads out"):
        read_samples(store)


def test_a_store_of_format_1_is_still_read():
    """Never write this fixture again: it stands for the stores that users have."""
    dataset = read_samples(FORMAT_1)
    samples, cells = list(dataset), np.arange(6).reshape(2, 3)
    assert dataset.preprocessing == Preprocessing((2, 3), 0.5)
    assert [sample.name for sample in samples] == [f"drive/{row:04}" for row in range(66)]
    assert dataset.sequences == ("first",) * 33 + ("second",) * 33
    for row, sample in enumerate(samples):
        assert np.array_equal(sample.tensor, cells + row)
        assert sample.stored_as == ("uint8" if row % 2 else "float32")
        assert np.array_equal(sample.truth, cells > row % 6 if row % 3 else None)
        assert np.array_equal(sample.labelled, cells != row % 6 if row % 5 else None)


def test_the_optional_libraries_are_loaded_only_when_needed():
    code = (
        "import sys, tvmseg.data, tvmseg.cli, tvmseg.data.store.preparation;"
        "assert not {'zarr', 'numcodecs', 'dask', 'distributed'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_without_them_the_error_says_what_to_install(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "numcodecs", None)
    with pytest.raises(TvmsegError, match=r"pip install 'tvmseg\[scale\]'"):
        read_samples(store)
