"""What the compiler did to a bundle's model."""

from dataclasses import dataclass
from pathlib import Path

from tvmseg.errors import TvmsegError
from tvmseg.runtime.build_log import KernelCost, PassResult, TuningLog
from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.manifest import Manifest


@dataclass(frozen=True)
class Inspection:
    manifest: Manifest
    passes: list[PassResult]
    kernels: list[KernelCost]
    has_mask: bool
    findings: list[str]
    tuning: TuningLog | None

    def ir(self, after: str | None = None) -> str:
        """The module as TVMScript after the pass of that name; by default, after the last."""
        texts = {result.name.lower(): result.ir for result in self.passes}
        name = (after or self.passes[-1].name).lower().replace("_", "").replace("-", "")
        if name not in texts:
            names = ", ".join(result.name for result in self.passes)
            raise TvmsegError(f"there is no pass {after!r}; choose one of {names}")
        return texts[name]


def inspect(bundle: str | Path | Bundle) -> Inspection:
    bundle = Bundle.open(bundle)
    log = bundle.build_log
    return Inspection(
        bundle.manifest, log.passes, log.kernels, log.has_mask, log.findings, log.tuning
    )
