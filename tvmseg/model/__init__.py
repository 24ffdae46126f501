"""The PyTorch side: the network, its training and its export.

Names load on first use, so that finding a cached built-in model does not import PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tvmseg.model.dct import DCT
    from tvmseg.model.export import export_onnx
    from tvmseg.model.segmenter import Segmenter
    from tvmseg.model.training import TrainingReport, train

__all__ = ["DCT", "Segmenter", "TrainingReport", "export_onnx", "train"]

_MODULES = {
    "DCT": "dct",
    "Segmenter": "segmenter",
    "TrainingReport": "training",
    "export_onnx": "export",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
