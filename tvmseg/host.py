"""What this machine's processor can execute."""

import platform
from collections.abc import Iterable
from functools import cache
from pathlib import Path


def missing_here(triple: str, cpu_flags: Iterable[str]) -> list[str]:
    """What this machine lacks to load a target's code; empty if it can."""
    if "android" in triple:
        return ["Android"]
    if (architecture := triple.partition("-")[0]) != platform.machine():
        return [architecture]
    return [flag for flag in cpu_flags if flag not in _cpu_flags()]


@cache
def _cpu_flags() -> frozenset[str]:
    return frozenset(Path("/proc/cpuinfo").read_text().split())
