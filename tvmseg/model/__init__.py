"""The PyTorch side: the network, its training and its export.

Names load on first use, so that finding a cached built-in model does not import PyTorch.
"""

from typing import TYPE_CHECKING

from tvmseg.lazy import lazy_names

if TYPE_CHECKING:
    from tvmseg.model.dct import DCT as DCT
    from tvmseg.model.export import export_onnx as export_onnx
    from tvmseg.model.segmenter import Segmenter as Segmenter
    from tvmseg.model.training import TrainingReport as TrainingReport
    from tvmseg.model.training import train as train

__all__, __getattr__ = lazy_names(
    __name__,
    DCT="dct",
    Segmenter="segmenter",
    TrainingReport="training",
    export_onnx="export",
    train="training",
)
