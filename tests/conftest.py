import os

import pytest
from graphs import segmenter
from hypothesis import HealthCheck, Phase, settings

import tvmseg
from tvmseg.cli import main
from tvmseg.files import cache_folder

# Some tests import ONNX Runtime themselves, which would turn its telemetry on.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests that move our cache still share Zig's C libraries, which take a minute each to build.
os.environ.setdefault("ZIG_GLOBAL_CACHE_DIR", str(cache_folder("zig")))

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=HealthCheck,
    phases=[Phase.explicit, Phase.generate],  # Shrinking would compile hundreds of models.
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def small():
    return segmenter((48, 64), c=40)


@pytest.fixture(scope="session")
def small_file(small, tmp_path_factory):
    return small.save(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="session")
def small_bundle(small_file):
    """Shared by many tests: copy it before changing it."""
    return tvmseg.compile(small_file, out=small_file.parent / "bundle")


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code or 0, *capfd.readouterr()

    return run
