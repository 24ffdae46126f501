"""From a picture's pixels to grey, or to a label."""

from dataclasses import dataclass

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
"""ITU-R BT.601."""


@dataclass(frozen=True, eq=False)
class Pixels:
    channels: np.ndarray
    """Along the last axis: grey or an index, or red, green and blue; then perhaps alpha."""
    palette: np.ndarray | None = None
    """N×3."""

    def grey(self) -> np.ndarray:
        if self.palette is not None:
            return Pixels(self.palette).grey()[self._indices]
        if self._colours.shape[-1] == 1:
            return self._colours[..., 0]
        # Relative to green, so that a grey pixel keeps its value exactly.
        red, green, blue = np.moveaxis(self._colours, -1, 0)
        grey = green.astype(np.float32)
        return grey + LUMA[0] * (red - grey) + LUMA[2] * (blue - grey)

    def classes(self) -> np.ndarray:
        painted = self._painted()
        alpha = self.channels[..., self._colours.shape[-1] :]
        if not alpha.size or alpha.min() == alpha.max():
            return painted
        is_visible = alpha[..., 0] > 0
        painted = painted * is_visible
        # Black paint on a transparent layer shows in the alpha alone.
        return painted if painted.any() else is_visible

    def _painted(self) -> np.ndarray:
        if self.palette is not None:
            has_colour = self.palette.max(axis=1) > 0
            # Programs that choose a palette themselves put black anywhere in it.
            if has_colour[0] and not (painted := has_colour[self._indices]).all():
                return painted
        return self._colours.max(axis=-1)

    @property
    def _colours(self) -> np.ndarray:
        return self.channels[..., : 3 if self.channels.shape[-1] >= 3 else 1]

    @property
    def _indices(self) -> np.ndarray:
        indices = self.channels[..., 0]
        return indices.astype(np.uint8) if indices.dtype == bool else indices
