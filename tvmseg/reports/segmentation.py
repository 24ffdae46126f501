"""Runs a bundle on files, and writes each one's outputs and picture."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.recognition import recognise
from tvmseg.data.recording import Frame, Part, Recording, result_path, save_arrays
from tvmseg.encodings import InputEncoding
from tvmseg.files import check_folder, move_files, staging_folder
from tvmseg.method import Method
from tvmseg.onnx_file import read_model
from tvmseg.progress import track
from tvmseg.reports.batching import plain_inputs, segment_each
from tvmseg.reports.inputs import Paths
from tvmseg.reports.layout import GraphView, decoded, graph_interface
from tvmseg.reports.picture import draw_overview
from tvmseg.reports.restoring import Segmented, by_recording
from tvmseg.runtime.bundle import SOURCE, Bundle
from tvmseg.runtime.devices import open_model
from tvmseg.runtime.interface import output_labels

DEMONSTRATION_INPUTS = 4


@dataclass(frozen=True)
class Segmentation:
    inputs: str
    executed_on: str
    masks: list[Path]
    """The main output of each input. A bag's masks are one bag."""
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
    main = bundle.manifest.main_output
    masks, drawn, others = list[Path](), list[Path](), list[Path]()
    with GraphView(open_model(bundle, device), interface) as model, staging_folder(out) as staging:
        has_scores = pictures and "scores" in model.results
        results = segment_each(model, track(inputs.samples, "Segmenting"), batch, scores=has_scores)
        for part, recordings in groupby(by_recording(results), _part):
            with (part.saver if part else save_arrays)(staging) as save:
                for each in recordings:
                    frame, recording = _origin(each)
                    masks.append(save(frame, recording, mask := each.mask(main)))
                    others += _save_others(each, len(model.results["run"]), main, staging)
                    if pictures:
                        drawn.append(result_path(staging, frame.name, "overview.png"))
                        _draw(drawn[-1], each, model.encoding, method, has_scores, mask)
        files = [path for path in sorted(staging.rglob("*")) if path.is_file()]
        move_files([str(path.relative_to(staging)) for path in files], staging, out)
    paths = (
        [out / path.relative_to(staging) for path in dict.fromkeys(staged)]
        for staged in (masks, drawn, others)
    )
    return Segmentation(inputs.description, model.place, *paths)


def _part(segmented: Segmented) -> Part | None:
    origin = segmented.samples[0].origin
    return origin.part if origin else None


def _origin(segmented: Segmented) -> tuple[Frame, Recording]:
    first = segmented.samples[0]
    if first.origin is None:
        return Frame(first.name, first.sequence), Recording()
    return first.origin.frame, first.origin.recording


def _save_others(segmented: Segmented, outputs: int, main: int, folder: Path) -> Iterable[Path]:
    for sample, results in zip(segmented.samples, segmented.results, strict=True):
        for number, label in enumerate(output_labels(outputs)):
            if number != main:
                np.save(path := result_path(folder, sample.name, f"{label}.npy"), results[number])
                yield path


def _draw(
    path: Path,
    segmented: Segmented,
    encoding: InputEncoding,
    method: Method | None,
    has_scores: bool,
    mask: np.ndarray,
) -> None:
    tensors = [decoded(sample.tensor, encoding) for sample in segmented.samples]
    kept = segmented.restored([*map(method.forward.reconstruct, tensors)]) if method else None
    truths = [sample.truth for sample in segmented.samples if sample.truth is not None]
    truth = segmented.restored(truths) > 0.5 if truths else None
    scores = segmented.result(-1) if has_scores else None
    draw_overview(path, segmented.restored(tensors), kept, scores, mask, truth)
