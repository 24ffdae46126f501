import numpy as np

import tvmseg
from tvmseg.runtime.local import LocalModel


def test_an_array_from_another_process_avoids_the_general_path(small, small_bundle, monkeypatch):
    """Such an array's dtype equals float32, but is another object."""
    model, (tensor,) = tvmseg.load(small_bundle), small.inputs(1)
    received = tensor.view(np.dtype(np.float32, copy=True))
    assert received.dtype is not tensor.dtype
    monkeypatch.delattr(LocalModel, "_execute")
    small.check_masks(model(received)[None], tensor[None])
