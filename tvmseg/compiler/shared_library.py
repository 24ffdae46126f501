"""Links model.so as the target's dynamic loader expects it."""

from collections.abc import Sequence
from pathlib import Path

from tvmseg.runtime.bundle import LIBRARY
from tvmseg.target import Target
from tvmseg.toolchain import zig


def link_shared_library(objects: Sequence[str], target: Target, folder: Path) -> None:
    zig(
        *("ld.lld", "-shared", "-o", LIBRARY, *objects),
        # Without -Bsymbolic, a second bundle in one process could get the first one's kernels.
        *("-Bsymbolic", "--strip-debug", "-z", f"max-page-size={target.page_bytes}"),
        folder=folder,
    )
