"""The model that a command works on: the user's file, or a built-in one."""

import os
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import onnx

from tvmseg.errors import TvmsegError
from tvmseg.model.builtin import builtin_model
from tvmseg.model.limits import DEFAULT_C, DEFAULT_LAYERS, check_network
from tvmseg.onnx_file import read_model
from tvmseg.progress import note


@dataclass(frozen=True)
class ModelSource:
    name: str
    own: onnx.ModelProto | None
    c: int
    layers: int
    """These two name the built-in model, if the user has none."""

    @staticmethod
    def of(model: str | Path | None, c: int | None, layers: int | None) -> "ModelSource":
        """Refuses what it can, before the minutes that training may take."""
        if not isinstance(model, str | os.PathLike | None):
            raise TvmsegError("the model is not a path; save it as an ONNX file first")
        if model is not None and layers is not None:
            raise TvmsegError(
                "layers chooses among the built-in models; leave it out with your own"
            )
        kept, depth = DEFAULT_C if c is None else c, DEFAULT_LAYERS if layers is None else layers
        if model is None or not isinstance(kept, Integral):
            check_network(kept, depth)
        if model is not None:
            return ModelSource(Path(model).stem, read_model(model), kept, depth)
        name = f"c{kept}" + ("" if depth == DEFAULT_LAYERS else f"-layers{depth}")
        return ModelSource(name, None, kept, depth)

    def read(self) -> onnx.ModelProto:
        if self.own is not None:
            return self.own
        model = read_model(builtin_model(self.c, self.layers))
        note(f"Using the built-in model for c = {self.c}, trained on simulated LiDAR scenes.")
        return model
