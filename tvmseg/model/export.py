"""Write a segmenter as plain, standard ONNX."""

import io
import warnings
from pathlib import Path

import torch

from tvmseg.files import whole_file, writing
from tvmseg.model.segmenter import Segmenter

OPSET = 17


def export_onnx(segmenter: Segmenter, path: str | Path) -> None:
    """One self-contained file: float32 `grid` [1, *shape] in, bool `mask` out."""
    model = io.BytesIO()
    # The tracing exporter needs no further package and records no paths, but warns that it is old.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            segmenter,
            (torch.zeros(1, *segmenter.shape),),
            model,  # type: ignore[arg-type]
            input_names=["grid"],
            output_names=["mask"],
            opset_version=OPSET,
            dynamo=False,
        )
    with writing(Path(path)), whole_file(Path(path)) as staged:
        staged.write_bytes(model.getbuffer())
