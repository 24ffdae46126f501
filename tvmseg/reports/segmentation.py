"""Runs a bundle on files, and writes each one's mask and picture."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.recognition import recognise
from tvmseg.files import RESULT_MARK, check_folder, move_files, staging_folder
from tvmseg.onnx_file import read_model
from tvmseg.progress import track
from tvmseg.reports.inputs import Paths, in_batches, typical_inputs
from tvmseg.reports.picture import draw_overview
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.devices import open_model

DEMONSTRATION_INPUTS = 4


@dataclass(frozen=True)
class Segmentation:
    inputs: str
    executed_on: str
    masks: list[Path]
    pictures: list[Path]


def run(
    bundle: str | Path | Bundle,
    data: Paths = (),
    *,
    out: str | Path,
    pictures: bool = True,
    device: str | None = None,
) -> Segmentation:
    """Write a mask and a picture into `out` for every input, or for none."""
    bundle, out = Bundle.open(bundle), Path(out)
    check_folder(out)
    inputs = typical_inputs(data, bundle.manifest.inputs[0].sample_shape, DEMONSTRATION_INPUTS)
    method = recognise(import_onnx(read_model(bundle.folder / SOURCE))) if pictures else None
    masks, drawn = [], []
    with open_model(bundle, device) as model, staging_folder(out) as staging:
        for batch, tensors in in_batches(track(inputs.samples, "Segmenting")):
            has_scores = pictures and "scores" in model.results
            all_scores = model.scores(tensors) if has_scores else [None] * len(batch)
            for sample, mask, scores in zip(batch, model(tensors), all_scores, strict=True):
                masks.append(f"{sample.name}{RESULT_MARK}mask.npy")
                (staging / masks[-1]).parent.mkdir(parents=True, exist_ok=True)
                np.save(staging / masks[-1], mask)
                if pictures:
                    drawn.append(f"{sample.name}{RESULT_MARK}overview.png")
                    kept = method.forward.reconstruct(sample.tensor) if method else None
                    draw_overview(
                        staging / drawn[-1], sample.tensor, kept, scores, mask, sample.truth
                    )
        move_files(masks + drawn, staging, out)
    return Segmentation(
        inputs.description, model.place, [out / n for n in masks], [out / n for n in drawn]
    )
