"""What the tests of the LiDAR data sets' readers share."""

from pathlib import Path

import cloudpickle
import numpy as np
import pytest

from tvmseg.data import read_samples
from tvmseg.errors import TvmsegError

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the data in ../shared is absent")


def parts_of(*paths):
    return list(dict.fromkeys(entry.part for entry in read_samples(paths).entries))


def sweeps_of(*paths):
    """Read as a Dask worker would."""
    return [
        sweep
        for part in parts_of(*paths)
        for sweep in cloudpickle.loads(cloudpickle.dumps(part)).read(range(len(part.frames)))
    ]


def refusal(path):
    with pytest.raises(TvmsegError) as caught:
        sweeps_of(path)
    message = str(caught.value)
    assert "\n" not in message and "; " in message
    return message


def count_inside(points, box, margin=0.0):
    flat = ((points[:, :2] - box[:2]) @ [1, 1j]) * np.exp(-1j * box[6])
    offsets = np.column_stack([flat.real, flat.imag, points[:, 2] - box[2]])
    return int((np.abs(offsets) <= box[3:6] / 2 + margin).all(axis=1).sum())


def add_decoy(path):
    """An array that would be a sample anywhere else."""
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.zeros((4, 4)))
