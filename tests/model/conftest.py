import numpy as np
import pytest

from tvmseg.data import Sample


@pytest.fixture
def discs():
    """Make noisy 16×20 pictures of a disc, whose truth is the disc; five to a sequence."""

    def make(count=200):
        rng = np.random.default_rng(0)
        rows, columns = np.indices((16, 20))
        samples = []
        for index in range(count):
            truth = np.hypot(rows - rng.uniform(2, 14), columns - rng.uniform(2, 18)) < 4
            tensor = (truth + rng.normal(0, 0.2, truth.shape)).astype(np.float32)
            samples.append(Sample(str(index), str(index // 5), tensor, truth))
        return samples

    return make
