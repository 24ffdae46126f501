"""Write a segmenter as plain, standard ONNX."""

import io
import warnings
from pathlib import Path

import onnx
import torch

from tvmseg.files import whole_file, writing
from tvmseg.model.segmenter import Segmenter
from tvmseg.onnx_metadata import History, Metadata, write_metadata
from tvmseg.preprocessing import Preprocessing

OPSET = 17


def export_onnx(
    segmenter: Segmenter,
    path: str | Path,
    preprocessing: Preprocessing | None = None,
    history: History | None = None,
) -> None:
    """One self-contained file: float32 `grid` [1, *shape] in, bool `mask` out.

    With `preprocessing`, commands and bundles prepare data for it in that way.
    """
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
    exported = onnx.load_from_string(model.getvalue())
    if preprocessing is not None:
        write_metadata(exported, Metadata(preprocessing, history))
    with writing(Path(path)), whole_file(Path(path)) as staged:
        staged.write_bytes(exported.SerializeToString())
