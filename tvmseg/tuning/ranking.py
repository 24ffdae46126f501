"""Which schedules of one workload are best so far, and which to try next."""

from dataclasses import dataclass
from random import Random
from statistics import median

from tvmseg.choices import DEFAULT, Choices
from tvmseg.tuning.history import FAILED
from tvmseg.tuning.space import Knob

CHOICE_COST = 0.002
"""What each choice must gain. Records then hold only those that matter, which carry over best."""
PARENTS = 6
RIVAL = 1.15
"""An outer choice is still worked on while its best is within this factor of the very best."""
ATTEMPTS = 50


@dataclass(frozen=True)
class Ranking:
    shares: dict[Choices, list[float]]
    """Of the default's cost."""
    knobs: list[Knob]
    noise: float
    """Of a single share."""

    def share(self, choices: Choices) -> float:
        seen = self.shares.get(choices, [1.0])
        return FAILED if FAILED in seen else median(seen)

    def ranked(self, doubt: int = 1) -> list[Choices]:
        """Best first. A schedule that was measured less often is doubted or, with -1, trusted."""

        def score(choices: Choices) -> float:
            if not choices.made:
                return 1
            margin = doubt * self.noise / len(self.shares[choices]) ** 0.5
            return self.share(choices) * (1 + margin + CHOICE_COST * len(choices.made))

        right = [choices for choices in self.shares if self.share(choices) < FAILED]
        return sorted(dict.fromkeys([DEFAULT, *right]), key=score)

    def untried(self, taken: set[Choices], random: Random) -> Choices | None:
        """First each outer and broad choice alone. Then changes to the best, and crossings."""
        ranked = self.ranked()
        firsts = [
            _with(DEFAULT, knob.name, value)
            for knob in self.knobs
            if knob.is_outer or knob.is_broad
            for value in knob.values
        ]
        # Half of the tries, so that a short run also builds on what they find.
        if random.random() < 0.5 or len(self.knobs) == 1:
            options = random.sample(firsts, len(firsts))
        else:
            options = []
        bred = (self._bred(ranked, random) for _ in range(ATTEMPTS if self.knobs else 0))
        for source in (options, bred):
            for choices in source:
                if choices not in self.shares and choices not in taken:
                    return choices
        return None

    def _bred(self, ranked: list[Choices], random: Random) -> Choices:
        way, best = random.random(), ranked[0]
        if way < 0.2:
            other = random.choice(ranked[: 2 * PARENTS])
            return Choices.model_validate(best.made | other.made)
        child = best if way < 0.7 else random.choice(ranked[:PARENTS] + self._rivals(ranked))
        for knob in random.choices(self.knobs, k=random.choice((1, 1, 2))):
            values = [*knob.values, *[None] * (knob.name in child.made) * 2]
            child = _with(child, knob.name, random.choice(values))
        return child

    def _rivals(self, ranked: list[Choices]) -> list[Choices]:
        """The best of each setting of the outer choices."""
        outer = [knob.name for knob in self.knobs if knob.is_outer]
        best = {tuple(map(choices.made.get, outer)): choices for choices in reversed(ranked)}
        return [each for each in best.values() if self.share(each) < RIVAL * self.share(ranked[0])]


def _with(choices: Choices, name: str, value: object) -> Choices:
    return Choices.model_validate(choices.made | {name: value})
