"""One sample as a picture: input, reconstruction, score and mask, side by side."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

PANEL_PIXELS = 256
SIGNAL_ROWS = 16
"""A 1-D signal is drawn as a band."""
MARGIN, TITLE_PIXELS = 8, 24
MASK_COLOUR, TRUTH_COLOUR = (230, 85, 13), (0, 90, 255)
FONT = ImageFont.load_default(14)


def draw_overview(
    path: Path,
    tensor: np.ndarray,
    reconstruction: np.ndarray | None,
    scores: np.ndarray | None,
    mask: np.ndarray,
    truth: np.ndarray | None,
) -> None:
    """What is None is left out. Of a volume, it shows the plane with the most of the mask."""
    panels = panels_of(tensor, reconstruction, scores, mask, truth, mask)
    _side_by_side(panels).save(path, compress_level=1)


def panels_of(
    tensor: np.ndarray,
    reconstruction: np.ndarray | None,
    scores: np.ndarray | None,
    mask: np.ndarray,
    truth: np.ndarray | None,
    guide: np.ndarray | None,
) -> dict[str, np.ndarray]:
    """RGB pictures by their titles, of the plane that has the most of `guide`."""
    plane = 0 if guide is None else _busiest_plane(guide)
    low, high = min(0.0, tensor.min()), max(1.0, tensor.max())

    def paint(values: np.ndarray, colours: str, low: float, high: float) -> np.ndarray:
        shares = (_flat(values, plane).astype(np.float64) - low) / (high - low)
        return colormaps[colours](np.clip(shares, 0, 1), bytes=True)[..., :3]

    panels = {"input": paint(tensor, "gray_r", low, high)}
    if reconstruction is not None:
        panels["reconstruction"] = paint(reconstruction, "gray_r", low, high)
    if scores is not None:
        panels["score"] = paint(scores, "inferno", 0, max(1.0, scores.max()))
    if mask.shape != tensor.shape or mask.dtype != bool:
        panels["output"] = paint(mask, "inferno", min(0.0, mask.min()), max(1.0, mask.max()))
    else:
        overlay = panels["input"] // 2 + 128
        overlay[_flat(mask, plane)] = MASK_COLOUR
        if truth is not None:
            inside = _flat(truth, plane)
            overlay[inside & ~ndimage.binary_erosion(inside)] = TRUTH_COLOUR
        panels["mask" if truth is None else "mask, with the truth outlined"] = overlay
    return panels


def _planes(values: np.ndarray) -> np.ndarray:
    values = values.squeeze()
    if values.ndim < 2:
        values = np.tile(values, (SIGNAL_ROWS, 1))
    return values.reshape(-1, *values.shape[-2:])


def _busiest_plane(mask: np.ndarray) -> int:
    return int(_planes(mask).sum(axis=(1, 2)).argmax())


def _flat(values: np.ndarray, plane: int) -> np.ndarray:
    planes = _planes(values)
    step = max(1, min(planes.shape[1:]) // (2 * PANEL_PIXELS))  # A large map would take gigabytes.
    return planes[min(plane, len(planes) - 1), ::step, ::step]


def _side_by_side(panels: dict[str, np.ndarray]) -> Image.Image:
    rows, columns, _ = panels["input"].shape
    height = int(np.clip(PANEL_PIXELS * rows / columns, PANEL_PIXELS // 8, 2 * PANEL_PIXELS))
    step = PANEL_PIXELS + MARGIN
    sheet = Image.new("RGB", (MARGIN + step * len(panels), TITLE_PIXELS + height + MARGIN), "white")
    pen = ImageDraw.Draw(sheet)
    for number, (title, pixels) in enumerate(panels.items()):
        left = MARGIN + number * step
        panel = Image.fromarray(pixels).resize((PANEL_PIXELS, height), Image.Resampling.NEAREST)
        sheet.paste(panel, (left, TITLE_PIXELS))
        pen.rectangle(
            (left - 1, TITLE_PIXELS - 1, left + PANEL_PIXELS, TITLE_PIXELS + height), None, "gray"
        )
        pen.text((left, 4), title, "black", FONT)
    return sheet
