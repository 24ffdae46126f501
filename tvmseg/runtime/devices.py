"""Chooses where a bundle's machine code runs."""

from tvmseg.runtime.bundle import Bundle
from tvmseg.runtime.model import Model


def open_model(bundle: Bundle) -> Model:
    """On this processor if it can run the code, and otherwise under the target's emulator."""
    if bundle.manifest.target.missing_here:
        from tvmseg.runtime.emulated import EmulatedModel

        return EmulatedModel(bundle)
    from tvmseg.runtime.local import LocalModel

    return LocalModel(bundle)
