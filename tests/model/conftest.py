import numpy as np
import pytest
import torch

from tvmseg.data import Sample, Samples
from tvmseg.data.split import split_by_sequence
from tvmseg.model import recipe
from tvmseg.model.compression import compress


@pytest.fixture(autouse=True)
def short_trainings(monkeypatch):
    monkeypatch.setattr(recipe, "FEWEST_STEPS", 1)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Other tests have the other cores.
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def discs():
    """Make noisy 16×20 pictures of a disc, whose truth is the disc; five to a sequence."""

    def make(count=200, radius=4):
        rng = np.random.default_rng(0)
        rows, columns = np.indices((16, 20))
        samples = []
        for index in range(count):
            distances = np.hypot(rows - rng.uniform(2, 14), columns - rng.uniform(2, 18))
            tensor = ((distances < 4) + rng.normal(0, 0.2, distances.shape)).astype(np.float32)
            samples.append(Sample(str(index), str(index // 5), tensor, distances < radius))
        return samples

    return make


@pytest.fixture
def compressed(tmp_path):
    def make(samples, c=30):
        samples = Samples.of(samples)
        split = split_by_sequence(samples, 0)
        return compress(samples, split, c, tmp_path), split

    return make
