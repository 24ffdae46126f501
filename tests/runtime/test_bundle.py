import json
import shutil
import signal

import pytest

import tvmseg
from tvmseg import TvmsegError
from tvmseg.compiler.passes import skip_zeros
from tvmseg.runtime.bundle import CONTENTS, MANIFEST, Bundle


@pytest.fixture
def folder(small_bundle, tmp_path):
    return shutil.copytree(small_bundle.folder, tmp_path / "bundle")


def listing(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_bundle_holds_its_files_and_nothing_else(small_bundle):
    assert set(listing(small_bundle.folder)) == {*CONTENTS, MANIFEST}


def test_compiling_over_a_bundle_keeps_the_users_files(folder, small_file):
    (folder / "main.c").write_text("mine")
    assert tvmseg.compile(small_file, precision="int8", out=folder).manifest.precision == "int8"
    assert set(listing(folder)) == {*CONTENTS, MANIFEST, "main.c"}
    assert (folder / "main.c").read_text() == "mine"
    assert tvmseg.verify(folder).passed


@pytest.mark.parametrize("name", [*CONTENTS, MANIFEST])
def test_a_users_file_with_one_of_our_names_is_never_replaced(name, small_file, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(TvmsegError, match=f"holds a {name} but is not a bundle"):
        tvmseg.compile(small_file, out=tmp_path)
    assert listing(tmp_path) == {name: b"{}"}


def test_a_failed_compile_leaves_the_old_bundle_and_makes_no_new_one(folder, small_file):
    before = listing(folder)
    for out in (folder, folder.parent / "new/deep"):
        with pytest.raises(TvmsegError, match="c is 41, but the model keeps 40"):
            tvmseg.compile(small_file, c=41, out=out)
    assert listing(folder) == before
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("name", CONTENTS)
def test_a_cut_altered_or_missing_file_is_refused_before_code_is_loaded(name, folder):
    whole = (folder / name).read_bytes()
    for content in (
        whole[: len(whole) // 2],
        whole[:99] + bytes([whole[99] ^ 1]) + whole[100:],
        b"",
    ):
        (folder / name).write_bytes(content) if content else (folder / name).unlink()
        with pytest.raises(TvmsegError, match=f"{name} is missing or has changed"):
            tvmseg.load(folder)


def test_a_manifest_that_an_editor_laid_out_anew_is_the_same(folder, small_bundle):
    text = json.dumps(json.loads((folder / MANIFEST).read_text()), indent="\t", sort_keys=True)
    (folder / MANIFEST).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Bundle.open(folder).manifest == small_bundle.manifest


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: json.dumps(fields | {"format": 2}), "newer bundle format 2"),
        (lambda fields: json.dumps(fields | {"workspace_bytes": 1}), "does not match its checksum"),
        (lambda fields: json.dumps(fields)[:100], "damaged"),
        (lambda fields: "[]", "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(change, message, folder):
    (folder / MANIFEST).write_text(change(json.loads((folder / MANIFEST).read_text())))
    with pytest.raises(TvmsegError, match=message):
        tvmseg.load(folder)


def test_a_bundle_with_a_damaged_manifest_can_be_compiled_again(folder, small_file):
    (folder / MANIFEST).write_text("{")
    assert tvmseg.verify(tvmseg.compile(small_file, out=folder)).passed


def test_ctrl_c_inside_a_pass_stops_the_compile_and_keeps_the_old_bundle(
    folder, small_file, monkeypatch
):
    before = listing(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    monkeypatch.setattr(skip_zeros, "_mark", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        tvmseg.compile(small_file, out=folder)
    assert listing(folder) == before
