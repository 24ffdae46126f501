"""A trained segmenter read back from its ONNX file, to be trained further."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.numpy_helper import to_array

from tvmseg.errors import TvmsegError
from tvmseg.model.segmenter import Segmenter
from tvmseg.onnx_file import input_spec, read_model
from tvmseg.onnx_metadata import preprocessing_of, read_metadata, unpacked
from tvmseg.preprocessing import Preprocessing
from tvmseg.reports.reference import ReferenceModel
from tvmseg.runtime.bundle import SOURCE


@dataclass(frozen=True)
class Start:
    path: Path
    segmenter: Segmenter
    preprocessing: Preprocessing
    checksum: str
    marks: np.ndarray
    """Of the samples that it has trained on."""

    @property
    def frequencies(self) -> np.ndarray:
        return self.segmenter.frequencies.numpy()

    @property
    def layers(self) -> int:
        return (len(self.segmenter.dense) + 1) // 2

    @staticmethod
    def read(path: Path) -> "Start":
        model = read_model(path / SOURCE if (path / SOURCE).is_file() else path)
        shape = input_spec(model).sample_shape
        try:
            segmenter = _segmenter_in(model, shape)
            is_same = _computes_the_same(segmenter, model)
        except (KeyError, ValueError, RuntimeError):
            is_same = False
        if not is_same:
            raise TvmsegError(
                f"{path} is not a model as tvmseg exports it; "
                "start from one made by `tvmseg train` or `export_onnx`"
            )
        checksum = hashlib.sha256(model.SerializeToString()).hexdigest()
        metadata = read_metadata(model)
        marks = unpacked(metadata.history.marks) if metadata and metadata.history else np.empty(0)
        return Start(path, segmenter, preprocessing_of(model, shape), checksum, marks)


def _segmenter_in(model: onnx.ModelProto, shape: tuple[int, ...]) -> Segmenter:
    arrays = {tensor.name: to_array(tensor) for tensor in model.graph.initializer}
    for node in model.graph.node:  # The exporter stores equal tensors once.
        if node.op_type == "Identity" and node.input[0] in arrays:
            arrays[node.output[0]] = arrays[node.input[0]]
    layers = sum(node.op_type == "Gemm" for node in model.graph.node)
    segmenter = Segmenter(shape, arrays["frequencies"], layers)
    segmenter.load_state_dict({name: torch.tensor(arrays[name]) for name in segmenter.state_dict()})
    return segmenter


@torch.no_grad()
def _computes_the_same(segmenter: Segmenter, model: onnx.ModelProto) -> bool:
    tensor = np.random.default_rng(0).random((1, *segmenter.shape), np.float32)
    theirs = ReferenceModel(model).scores(tensor)
    ours = segmenter.scores(torch.from_numpy(tensor)).numpy()
    return bool(np.abs(ours - theirs).max() <= 1e-3 * np.abs(theirs).max())
