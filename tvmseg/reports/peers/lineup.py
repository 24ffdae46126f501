"""Which peers race on which graph, and the set-ups that each may choose from."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import onnx

from tvmseg.errors import first_line
from tvmseg.method import Method
from tvmseg.onnx_file import input_spec, spec_of
from tvmseg.reports.layout import batched_shape
from tvmseg.reports.peers import iree_peer, onnxruntime_peer, openvino_peer, scipy_peer
from tvmseg.reports.peers.hand_pruned import hand_pruned_model
from tvmseg.reports.peers.peer import Absent, Call, Engine, Peer
from tvmseg.reports.peers.weights import balanced_int8, dynamic_int8, int8_weights
from tvmseg.runtime.model import Outputs, as_result

Load = Callable[[int], Call]
"""From a number of threads."""
Form = tuple[Engine, Callable[..., Call], dict[str, Any]]
"""With its loader, and its arguments for `hand_pruned_model`."""

_ONE_OUTPUT = "it is only written for models with one output"
_ONNX_ENGINES: dict[str, Callable[[onnx.ModelProto, int], Call]] = {
    "ONNX Runtime": onnxruntime_peer.load,
    "OpenVINO": openvino_peer.load,
    "IREE": iree_peer.load,
}
_PIECE = 8
"""The scores of this many samples may stay in the cache until they are compared."""


def build_peers(
    model: onnx.ModelProto,
    method: Method | None,
    *,
    batch: int = 1,
    threads: int = 1,
    reduced: bool = False,
    plain: bool = True,
) -> tuple[list[Peer], list[Absent]]:
    """Set up every peer for `batch` inputs of `model`, which has one input and static shapes.

    `method` is the same model as arrays. Without it, only the ONNX engines race, on `model`.
    `reduced` adds the precisions below float32.
    """
    entrants = [*_plain(model, method, batch)] if plain else []
    if method:
        entrants += _hand_pruned(model, method, batch, reduced)
    peers, reasons = [], {}
    if len(model.graph.output) > 1:
        reasons[Engine("SciPy", "plain")] = _ONE_OUTPUT
        reasons[Engine("every peer", "hand-pruned")] = _ONE_OUTPUT
    # An expert would not use threads that slow an engine down.
    for (engine, load), count in product(entrants, sorted({1, threads})):
        try:
            peers.append(Peer(engine, load(count), count))
        except ModuleNotFoundError as error:
            reasons[engine] = f'{first_line(error)}: pip install ".[peers]"'
        except Exception as error:  # Each engine refuses a graph with exceptions of its own.
            reasons[engine] = first_line(error)
    for peer in peers:
        reasons.pop(peer.engine, None)
    return peers, [Absent(**asdict(engine), reason=reason) for engine, reason in reasons.items()]


def _plain(
    model: onnx.ModelProto, method: Method | None, batch: int
) -> Iterator[tuple[Engine, Load]]:
    loads: dict[str, Load] = {name: partial(load, model) for name, load in _ONNX_ENGINES.items()}
    if method:
        loads["SciPy"] = partial(scipy_peer.load_plain, method, _mask_shape(model, 1))
    for name, load in loads.items():
        looped = partial(_one_at_a_time, load, model, batch)
        yield Engine(name, "plain"), load if batch == 1 else looped


def _one_at_a_time(load: Load, model: onnx.ModelProto, batch: int, threads: int) -> Call:
    """The plain graph's shapes are fixed, and take one sample."""
    call, shape = load(threads), input_spec(model).shape
    specs = map(spec_of, model.graph.output)
    outputs = [np.empty(batched_shape(spec, batch), spec.dtype) for spec in specs]

    def call_each(x: np.ndarray) -> np.ndarray | Outputs:
        for row, sample in enumerate(x):
            results = call(sample.reshape(shape))
            each = results if isinstance(results, tuple) else [results]
            for output, result in zip(outputs, each, strict=True):
                output[row : row + 1] = result
        return as_result(outputs)

    return call_each


def _hand_pruned(
    model: onnx.ModelProto, method: Method, batch: int, reduced: bool
) -> Iterator[tuple[Engine, Load]]:
    shapes = batched_shape(input_spec(model), batch), _mask_shape(model, batch)
    forms: list[Form] = [
        (Engine(name, "hand-pruned"), load, {}) for name, load in _ONNX_ENGINES.items()
    ]
    for piece in [None, _PIECE] if batch > _PIECE else [None]:
        for engine, load, spelling in [*forms, *(_reduced_forms() if reduced else ())]:
            yield engine, partial(load, hand_pruned_model(method, *shapes, piece=piece, **spelling))
    for size in sorted({1, min(_PIECE, batch), batch}):
        # BLAS has one number of threads for the process, which the race sets.
        blas = partial(scipy_peer.load_hand_pruned, method, shapes[1], size)
        yield Engine("SciPy", "hand-pruned"), partial(lambda load, _: load(), blas)


def _reduced_forms() -> Iterator[Form]:
    # Without VNNI, sums of 8-bit products can saturate. Seven bits cannot, and are as fast.
    seven_bits = partial(dynamic_int8, bits=7)
    engine = partial(Engine, "ONNX Runtime", "hand-pruned", "int8")
    for dense in dynamic_int8, seven_bits, balanced_int8:
        spelling = {"dense": dense}
        yield engine("dense layers"), onnxruntime_peer.load, spelling
        yield engine("all products"), onnxruntime_peer.load, spelling | {"transforms": seven_bits}
    engine = partial(Engine, "OpenVINO", "hand-pruned")
    yield engine("int8", "weights"), openvino_peer.load, {"dense": int8_weights}
    yield engine("f16", "weights"), partial(openvino_peer.load, half_weights=True), {}


def _mask_shape(model: onnx.ModelProto, batch: int) -> tuple[int, ...]:
    return batched_shape(spec_of(model.graph.output[0]), batch)
