"""What a call may cost, as people type it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from tvmseg.errors import TvmsegError

QUANTITY = re.compile(
    r"(?P<number>[1-9][0-9]{0,2}(?:[,_][0-9]{3})+|[0-9]*\.?[0-9]+(?:e[+-]?[0-9]{1,2})?)"
    r"\s*(?P<unit>[^\W\d]*)"
)
NANOSECONDS = {
    prefix.casefold() + second: scale
    for prefix, scale in {"n": 1, "u": 10**3, "µ": 10**3, "m": 10**6, "": 10**9}.items()
    for second in ("s", "sec")
}
BYTES = {"b": 1, "bytes": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmg", start=1)
    for ending, base in {"b": 1000, "ib": 1024, "i": 1024, "": 1024}.items()
}
STEPS = {"": 1, "k": 10**3, "m": 10**6}


@dataclass(frozen=True)
class Budget:
    """None is no limit."""

    latency_us: float | None = None
    steps: int | None = None
    """Instructions or packets, which stand in for the latency under emulation."""
    memory_bytes: int | None = None

    @staticmethod
    def of(latency: str | None, steps: int | str | None, memory: str | None) -> "Budget":
        nanoseconds = _amount("latency", latency, NANOSECONDS, "200us or 0.2ms")
        return Budget(
            None if nanoseconds is None else nanoseconds / 1000,
            _amount("steps", steps, STEPS, "80000, 80k or 1.5M"),
            _amount("memory", memory, BYTES, "4MiB or 500kB"),
        )

    @property
    def cost(self) -> float | None:
        """Whichever of the latency and the steps is limited; a device has only one."""
        return self.latency_us or self.steps


def cost_text(cost: float, unit: str) -> str:
    return f"{cost:,.1f}".removesuffix(".0") + f" {unit}"


def memory_text(size: int) -> str:
    return f"{size:,} B" if size < 10 * 1024 else f"{size / 1024:,.0f} KiB"


def _amount(what: str, typed: object, units: Mapping[str, int], examples: str) -> int | None:
    if typed is None:
        return None
    found = QUANTITY.fullmatch(str(typed).strip().casefold())
    if not found or found["unit"] not in units:
        problem = "has no unit" if found and not found["unit"] else "cannot be read"
        raise TvmsegError(f"the {what} budget {typed!r} {problem}; write it as {examples}")
    amount = int(Decimal(found["number"].replace(",", "")) * units[found["unit"]])
    if not amount:
        raise TvmsegError(f"the {what} budget {typed!r} is zero; raise it, or leave it out")
    return amount
