"""Which peers race on which graph."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial

import onnx
from threadpoolctl import threadpool_limits

from tvmseg.errors import first_line
from tvmseg.method import Method
from tvmseg.onnx_file import input_spec, spec_of
from tvmseg.reports.peers import iree_peer, onnxruntime_peer, openvino_peer, scipy_peer
from tvmseg.reports.peers.hand_pruned import hand_pruned_model
from tvmseg.reports.peers.peer import Absent, Call, Graph, Peer

_ONE_OUTPUT = "it is only written for models with one output"
_ONNX_ENGINES = {
    "ONNX Runtime": onnxruntime_peer.load,
    "OpenVINO": openvino_peer.load,
    "IREE": iree_peer.load,
}


def build_peers(model: onnx.ModelProto, method: Method | None) -> tuple[list[Peer], list[Absent]]:
    """Set up every peer on `model`, which has one input and static shapes.

    `method` is the same model as arrays. Without it, only the ONNX engines race, on `model`.
    """
    peers, absent = [], []
    if len(model.graph.output) > 1:
        absent += [
            Absent("SciPy", "plain", _ONE_OUTPUT),
            Absent("every peer", "hand-pruned", _ONE_OUTPUT),
        ]
    for name, graph, load in _entrants(model, method):
        try:
            peers.append(Peer(name, graph, load()))
        except ModuleNotFoundError as error:
            absent.append(Absent(name, graph, f'{first_line(error)}: pip install ".[peers]"'))
        except Exception as error:  # Each engine refuses a graph with exceptions of its own.
            absent.append(Absent(name, graph, first_line(error)))
    return peers, absent


def one_thread() -> AbstractContextManager[object]:
    """Hold this during a race: BLAS has one setting for the process, too slow to set per call."""
    return threadpool_limits(limits=1)


def _entrants(
    model: onnx.ModelProto, method: Method | None
) -> Iterator[tuple[str, Graph, Callable[[], Call]]]:
    for name, load in _ONNX_ENGINES.items():
        yield name, "plain", partial(load, model)
    if method is None:
        return
    source, result = input_spec(model), spec_of(model.graph.output[0])
    yield "SciPy", "plain", partial(scipy_peer.load_plain, method, result.shape)
    pruned = hand_pruned_model(method, source.shape, result.shape)
    for name, load in _ONNX_ENGINES.items():
        yield name, "hand-pruned", partial(load, pruned)
    yield "SciPy", "hand-pruned", partial(scipy_peer.load_hand_pruned, method, result.shape)
