"""Races every spelling of one 256×256 model at c = 256 against our own export of it.

    python scripts/measure_spellings.py

The weights are the built-in model's, and the spellings those of tests/spellings.py.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import tvmseg
from tvmseg.model.builtin import builtin_model
from tvmseg.preprocessing import Preprocessing
from tvmseg.reports.inputs import typical_inputs
from tvmseg.reports.onnx_session import open_session
from tvmseg.reports.peers import onnxruntime_peer
from tvmseg.reports.race import Contender, race

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from graphs import dct
from spellings import Network, export, one_change_each

C, SHAPE, INPUTS = 256, (256, 256), 16


def network_in(model: onnx.ModelProto, threshold: float) -> Network:
    """With its frequencies in ascending order, as a boolean mask needs them."""
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    kept = constants["frequencies"]
    order = np.argsort(kept)
    gemms = [node for node in model.graph.node if node.op_type == "Gemm"]
    (first, bias), (last, last_bias) = (
        (constants[node.input[1]].T.astype(float), constants[node.input[2]].astype(float))
        for node in gemms
    )
    layers = [(first[order], bias), (last[:, order], last_bias[order])]
    return Network(SHAPE, [dct(n) for n in SHAPE], kept[order], kept[order], layers, threshold)


def main(folder: Path) -> None:
    source = builtin_model(C, 2)
    own = tvmseg.compile(source, out=folder / "own", tuned=False)
    assert own.manifest.threshold
    network = network_in(onnx.load(source), own.manifest.threshold)
    inputs = [
        sample.tensor[None]
        for sample in typical_inputs((), Preprocessing.assumed(SHAPE), INPUTS).samples
    ]

    def against_ours(call: Callable[[np.ndarray], object]) -> Iterator[float]:
        return map(np.median, race([Contender(each, inputs) for each in (tvmseg.load(own), call)]))

    ours, theirs = against_ours(onnxruntime_peer.load(onnx.load(source)))
    print(f"Our export: {ours:.1f} µs, {theirs / ours:.1f} times as fast as ONNX Runtime.")

    for spelling in (replace(s, dynamo=d) for s in one_change_each() for d in (False, True)):
        try:
            path = export(network, spelling, folder / "model.onnx")
            open_session(onnx.load(path)).run(None, {"x": inputs[0]})
        except Exception:  # The exporter's or ONNX Runtime's, of any kind.
            print(f"{spelling}: does not export, or ONNX Runtime refuses it")
            continue
        segment = tvmseg.load(tvmseg.compile(path, out=folder / "other", tuned=False))
        ours, other = against_ours(segment)
        print(f"{spelling}: {other / ours - 1:+.1%}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
