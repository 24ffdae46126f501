"""Who may race: nobody whose output is wrong, and each engine only in its fastest set-up."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from tvmseg.reports.comparison import Difference, compare
from tvmseg.reports.peers import Absent, Engine, Peer
from tvmseg.reports.peers.peer import Call
from tvmseg.reports.race import Contender, race
from tvmseg.reports.reference import Expectation

HEAT_ROUNDS = 4


@dataclass(frozen=True)
class Qualified:
    peer: Peer
    flipped_share: float | None


def differences(
    call: Call, tensors: Sequence[np.ndarray], expected: Sequence[Expectation]
) -> list[Difference]:
    """For each output."""

    def outputs_of(tensor: np.ndarray) -> list[np.ndarray]:
        result = call(tensor)
        return [np.array(each) for each in (result if isinstance(result, tuple) else [result])]

    outputs = map(np.stack, zip(*map(outputs_of, tensors), strict=True))
    return [compare(*pair) for pair in zip(expected, outputs, strict=True)]


def qualify(
    peers: Sequence[Peer], tensors: Sequence[np.ndarray], expected: Sequence[Expectation], main: int
) -> tuple[list[Qualified], list[Absent]]:
    """Each is held to the tolerances of its own precision."""
    right: dict[Engine, list[Qualified]] = {peer.engine: [] for peer in peers}
    for peer in peers:
        found = differences(peer.call, tensors, expected)
        if all(difference.is_within(peer.engine.precision) for difference in found):
            right[peer.engine].append(Qualified(peer, found[main].flipped_share))

    rivals = [each for group in right.values() if len(group) > 1 for each in group]
    contenders = [Contender(each.peer.call, tensors, each.peer.threads) for each in rivals]
    times = race(contenders, HEAT_ROUNDS, "Choosing the peers' set-ups") if rivals else []
    medians = dict(zip(rivals, map(np.median, times), strict=True))
    return (
        [min(group, key=lambda each: medians.get(each, 0)) for group in right.values() if group],
        [
            Absent(**asdict(engine), reason=f"its output is not the model's, at {engine.precision}")
            for engine, group in right.items()
            if not group
        ],
    )
