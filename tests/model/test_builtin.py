import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from tvmseg.errors import TvmsegError
from tvmseg.model import training_data
from tvmseg.model.builtin import builtin_model


@pytest.fixture(autouse=True)
def small_recipe_and_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TVMSEG_CACHE", str(tmp_path))
    monkeypatch.setattr(training_data, "DEFAULT_SCENES", 20)


def test_racing_first_uses_train_once_and_say_that_the_data_is_simulated(capsys):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(builtin_model, [8, 8])
    assert first == second
    onnx.checker.check_model(first)
    assert capsys.readouterr().err.count("on simulated scenes") == 1


def test_the_default_size_needs_no_training(tmp_path):
    onnx.checker.check_model(builtin_model())
    assert not list(tmp_path.iterdir())


def test_each_size_has_its_own_file():
    assert len({builtin_model(8), builtin_model(9), builtin_model(8, 3)}) == 3


def test_a_cached_model_is_found_without_pytorch():
    builtin_model(8)
    script = (
        "import sys; from tvmseg.model.builtin import builtin_model;"
        "assert builtin_model(8).is_file() and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_cached_model_that_was_cut_is_trained_again():
    path = builtin_model(8)
    whole = path.read_bytes()
    path.write_bytes(whole[:1000])
    assert builtin_model(8).read_bytes() == whole


def test_a_bad_size_leaves_the_cache_empty(tmp_path):
    with pytest.raises(TvmsegError, match="c is -5"):
        builtin_model(-5)
    assert not list(tmp_path.iterdir())


def test_a_cache_that_cannot_be_made_names_the_way_out(tmp_path):
    (tmp_path / "models").touch()
    with pytest.raises(TvmsegError, match="TVMSEG_CACHE"):
        builtin_model(8)
