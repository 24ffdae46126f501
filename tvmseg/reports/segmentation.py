"""Runs a bundle on files, and writes each one's outputs and picture."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.recognition import recognise
from tvmseg.files import RESULT_MARK, check_folder, move_files, staging_folder
from tvmseg.onnx_file import read_model
from tvmseg.progress import track
from tvmseg.reports.batching import plain_inputs, segment_each
from tvmseg.reports.inputs import Paths
from tvmseg.reports.layout import GraphView, decoded, graph_interface
from tvmseg.reports.picture import draw_overview
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.devices import open_model
from tvmseg.runtime.interface import output_labels

DEMONSTRATION_INPUTS = 4


@dataclass(frozen=True)
class Segmentation:
    inputs: str
    executed_on: str
    masks: list[Path]
    """The main output of each input."""
    pictures: list[Path]
    other_outputs: list[Path]


def run(
    bundle: str | Path | Bundle,
    data: Paths = (),
    *,
    out: str | Path,
    pictures: bool = True,
    device: str | None = None,
) -> Segmentation:
    """Write the outputs and a picture into `out` for every input, or for none."""
    bundle, out = Bundle.open(bundle), Path(out)
    check_folder(out)
    interface, onnx_file = graph_interface(bundle), bundle.folder / SOURCE
    inputs, batch = plain_inputs(data, interface, onnx_file, DEMONSTRATION_INPUTS)
    method = recognise(import_onnx(read_model(onnx_file))) if pictures else None
    main, labels = bundle.manifest.main_output, output_labels(len(bundle.manifest.outputs))
    labels[main] = "mask"
    masks, others, drawn = list[str](), list[str](), list[str]()
    with GraphView(open_model(bundle, device), interface) as model, staging_folder(out) as staging:
        has_scores = pictures and "scores" in model.results
        samples = track(inputs.samples, "Segmenting")
        for sample, results in segment_each(model, samples, batch, scores=has_scores):
            stem = f"{sample.name}{RESULT_MARK}"
            (staging / stem).parent.mkdir(parents=True, exist_ok=True)
            for number, label in enumerate(labels):
                (masks if number == main else others).append(name := f"{stem}{label}.npy")
                np.save(staging / name, results[number])
            if pictures:
                drawn.append(f"{stem}overview.png")
                tensor = decoded(sample.tensor, model.encoding)
                kept = method.forward.reconstruct(tensor) if method else None
                scores = results[-1] if has_scores else None
                draw_overview(
                    staging / drawn[-1], tensor, kept, scores, results[main], sample.truth
                )
        move_files(masks + others + drawn, staging, out)
    paths = ([out / name for name in names] for names in (masks, drawn, others))
    return Segmentation(inputs.description, model.place, *paths)
