import json
import shutil
from pathlib import Path

import onnx
import pytest
import tvm
from graphs import segmenter
from onnx import numpy_helper
from recording import kernel_uses, record_for
from tvm import relax

import tvmseg
from tvmseg import TvmsegError
from tvmseg.choices import Choices, Workload
from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.pipeline import tvm_target
from tvmseg.records.matching import Advice
from tvmseg.records.store import ENDING, read_records, save_record
from tvmseg.target import load_target
from tvmseg.tuning.history import History

UNROLLED = Choices(unroll=2)
STORED = Path(__file__).with_name("format-1")


def unrolled(workload):
    return UNROLLED if workload.is_kernel else Choices()


@pytest.fixture
def records(small_bundle, tmp_path):
    record_for(small_bundle, unrolled, tmp_path / "records")
    return tmp_path / "records"


def advice_for(bundle, records, workload=None, **changes):
    usual = {"target": bundle.manifest.target, "precision": "f32"}
    advice = Advice(
        read_records(records), model_key=bundle.build_log.tuning.model_key, **usual | changes
    )
    workload = workload or kernel_uses(bundle)[0].site.workload
    advice(workload)
    return advice.uses[workload]


def test_compile_uses_the_cache_without_being_asked(small, small_bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("TVMSEG_CACHE", str(tmp_path))
    record_for(small_bundle, unrolled, tmp_path / "records")
    tuned = small.compile(tmp_path / "tuned")
    assert {(use.source, use.site.choices) for use in kernel_uses(tuned)} == {("exact", UNROLLED)}
    assert tuned.read("libmodel.a") != small_bundle.read("libmodel.a")
    small.check(tuned)
    default = small.compile(tmp_path / "default", tuned=False)
    assert {use.reason for use in kernel_uses(default)} == {"the records are turned off"}


def test_retraining_with_the_same_mask_keeps_the_records(small, small_bundle, records, tmp_path):
    model = onnx.ModelProto()
    model.CopyFrom(small.model)
    layers = [each for each in model.graph.initializer if list(each.dims) == [40, 40]]
    assert len(layers) == 2
    for each in layers:
        each.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(each)[::-1] * 2, each.name))
    onnx.save(model, tmp_path / "retrained.onnx")
    bundle = tvmseg.compile(tmp_path / "retrained.onnx", out=tmp_path / "out", records=records)
    assert bundle.build_log.tuning.model_key == small_bundle.build_log.tuning.model_key
    assert bundle.build_log.tuning.weights_key != small_bundle.build_log.tuning.weights_key
    assert {use.source for use in kernel_uses(bundle)} == {"exact"}


def test_skipping_is_left_to_the_default_for_other_weights(small_bundle, tmp_path):
    record_for(small_bundle, lambda _: Choices(skips=False, unroll=2), tmp_path)
    same = advice_for(small_bundle, tmp_path, weights_key=small_bundle.build_log.tuning.weights_key)
    assert same.site.choices == Choices(skips=False, unroll=2)
    other = advice_for(small_bundle, tmp_path, weights_key="other")
    assert (other.source, other.site.choices) == ("default", Choices())
    assert "needs the same weights" in other.reason


def test_a_record_replaces_only_what_it_raced_or_beats(records):
    (good,) = read_records(records).records
    default = good.model_copy(update={"tuned_cost": good.default_cost, "sites": []})
    save_record(default, records)
    assert read_records(records).records == [good]
    path = save_record(default, records, raced=good)
    assert read_records(records).records == [default]
    save_record(good.model_copy(update={"kernels_key": "other"}), records)
    assert len(read_records(records).records) == 2
    path.write_text('{"format": 2}')
    with pytest.raises(TvmsegError, match="newer format 2; upgrade"):
        save_record(good, records)


def test_another_mask_of_the_same_c_gets_the_nearest_records(small, records, tmp_path):
    cases = (segmenter(small.shape, 40, seed=seed) for seed in range(1, 50))
    other = next(case for case in cases if case.touched[0] != small.touched[0])
    bundle = other.compile(tmp_path, records=records)
    uses = kernel_uses(bundle)
    assert {use.site.choices for use in uses} == {UNROLLED}
    assert {use.source for use in uses if use.site.workload.kind == "dense"} == {"exact"}
    assert uses[0].source == "nearest"
    assert uses[0].reason.startswith(f"forward 48×64 to {small.touched[0]}×64 of mine")
    other.check(bundle)


def test_it_says_why_a_record_does_not_apply(small_bundle, records, tmp_path):
    def reason(**changes):
        use = advice_for(small_bundle, records, **changes)
        assert (use.source, use.site.choices) == ("default", Choices())
        return use.reason

    edited = small_bundle.manifest.target.model_copy(update={"l1_kib": 7})
    assert reason(target=edited) == "the target's l1_kib changed since it was tuned"
    assert reason(target=load_target("hexagon")) == "the records are for host"
    other = edited.model_copy(update={"name": "rover"})
    assert reason(target=other) == "the nearest records are for host, which differs in l1_kib"
    assert reason(threads=2) == "the records are for kernels on 1 threads"
    assert reason(precision="int8") == "the records are for f32"
    wide = Workload(kind="dense", sizes=(1, 40, 400))
    assert reason(workload=wide) == "the nearest record, for dense 40 to 40, is too different"
    strange = Workload(kind="forward", traits=("bytes",), sizes=(1, 48, 6, 64))
    assert reason(workload=strange) == "no record has a kernel of this kind"
    assert advice_for(small_bundle, tmp_path).reason == "there are no records"


def test_a_target_is_known_by_its_figures_and_not_its_name(small_bundle, records):
    renamed = small_bundle.manifest.target.model_copy(update={"name": "rover", "emulator": None})
    assert advice_for(small_bundle, records, target=renamed).source == "exact"


def test_a_models_own_record_comes_first_and_a_clock_before_a_count(small_bundle, records):
    others = record_for(small_bundle, lambda _: Choices(unroll=8), records, model_key="other")
    counted = record_for(small_bundle, lambda _: Choices(unroll=1), records, unit="instructions")
    assert len([*records.iterdir()]) == 3
    assert advice_for(small_bundle, records).site.choices == UNROLLED
    (timed,) = {*records.iterdir()} - {others, counted}
    timed.unlink()
    assert advice_for(small_bundle, records).reason == "mine, instructions counted on the bench"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: "[" * 100_000, "is damaged"),
        (lambda text: text.replace('"unroll": 2', '"unroll": 100000'), "choices.unroll"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "newer format 2; upgrade"),
    ],
)
def test_a_bad_record_is_named_and_spoils_no_other(damage, words, small_bundle, records):
    (good,) = records.iterdir()
    (records / f"bad{ENDING}").write_text(damage(good.read_text()))
    (problem,) = read_records(records).unreadable
    assert f"bad{ENDING}" in problem
    assert words in problem
    assert advice_for(small_bundle, records).source == "exact"


def test_a_record_that_windows_saved_again_is_the_same(records):
    (path,), before = records.iterdir(), read_records(records).records
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_records(records).records == before


def test_a_missing_folder_of_records_is_an_error(small_file, tmp_path):
    with pytest.raises(TvmsegError, match="typo is not a folder"):
        tvmseg.compile(small_file, out=tmp_path / "out", records=tmp_path / "typo")


def test_compile_and_inspect_say_which_kernels_used_a_record(command, small_file, records):
    (path,) = records.iterdir()
    fields = json.loads(path.read_text())
    fields["sites"] = [site for site in fields["sites"] if site["workload"]["kind"] == "dense"]
    path.write_text(json.dumps(fields))
    (records / f"cut{ENDING}").write_text("{")
    status, out, err = command("compile", small_file, "--records", records, "--out", "b")
    assert status == 0
    assert "Tuning record of mine, timed on the bench: dense_relu, dense_sparse." in out
    assert "Default schedule, since no record has a kernel of this kind: forward" in out
    assert f"cut{ENDING} is damaged" in err
    _, out, _ = command("inspect", "b")
    rows = [line.split() for line in out.splitlines() if "unroll=2" in line]
    assert [row[0] for row in rows] == ["dense_relu", "dense_sparse"]
    assert "no record has a kernel of this kind" in out
    uses = json.loads(command("inspect", "b", "--json")[1])["tuning"]["uses"]
    assert [use["source"] for use in uses].count("exact") == 2


def test_the_relax_pipeline_follows_records_too(small, records):
    pipeline = relax.get_pipeline("tvmseg", records=records)
    module = pipeline(import_onnx(small.model))
    assert '"unroll":2' in module.script().replace("\\", "")
    machine = relax.VirtualMachine(
        tvm.compile(module, tvm_target(), relax_pipeline=None), tvm.cpu()
    )
    inputs = small.inputs(1)
    small.check_masks(machine["main"](tvm.runtime.tensor(inputs)).numpy(), inputs)


def test_a_record_of_format_1_applies(small, tmp_path):
    """`tvmseg tune` wrote the folder. Never write it again: later releases must read it."""
    records = shutil.copytree(STORED, tmp_path / "records")
    (record,) = read_records(records).records
    bundle = small.compile(tmp_path, record.target, records=records)
    chosen = {site.workload: site.choices for site in record.sites}
    assert any(choices.made for choices in chosen.values())
    for use in kernel_uses(bundle):
        assert (use.source, use.site.choices) == ("exact", chosen[use.site.workload])
    small.check(bundle)


def test_the_trials_of_format_1_are_resumed(tmp_path):
    records = shutil.copytree(STORED, tmp_path / "records")
    (record,) = read_records(records).records
    history = History(records, record.name)
    assert history.resumed == 5
    first = Workload(kind="forward", traits=("folded",), sizes=(1, 48, 6, 64))
    assert history.shares[first] == {Choices(registers=24): [pytest.approx(1.0600444)]}
