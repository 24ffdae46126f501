"""Figure 2, the masks, and Figure 3, one sample through each model."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy import fft

from tvmseg.data import Sample
from tvmseg.model.compressed import Compressed
from tvmseg.reports.picture import panels_of
from tvmseg.runtime.model import Model

PANEL_INCHES, ACROSS = 2.3, 4


def draw_masks(data: Compressed, sizes: Sequence[int]) -> Figure:
    """Each is cut to its own extent. Of more than two axes, the darker the more it keeps."""
    rows = -(-len(sizes) // ACROSS)
    figure = _figure(rows, min(len(sizes), ACROSS))
    for number, c in enumerate(sizes, start=1):
        mask = np.zeros(data.shape)
        mask.flat[data.ranking[:c]] = 1
        plane = np.atleast_2d(mask.sum(axis=tuple(range(2, mask.ndim))))
        side = int(1.1 * np.argwhere(plane).max()) + 2
        axes = figure.add_subplot(rows, min(len(sizes), ACROSS), number, title=f"c = {c:,}")
        axes.imshow(
            plane[:side, :side],
            "gray_r",
            vmin=0,
            aspect="equal" if mask.ndim > 1 else "auto",
            interpolation="nearest",
        )
        axes.locator_params(integer=True)
        axes.tick_params(labelsize=8, left=mask.ndim > 1, labelleft=mask.ndim > 1)
    figure.supxlabel(f"Frequency on axis {min(len(data.shape) - 1, 1)}", fontsize=10)
    if len(data.shape) > 1:
        figure.supylabel("Frequency on axis 0", fontsize=10)
    return figure


def draw_panels(
    data: Compressed, sample: Sample, models: Mapping[tuple[int, int], Model]
) -> Figure:
    """A row for each c and depth."""
    figure, spectrum = _figure(len(models), ACROSS), fft.dctn(sample.tensor, norm="ortho")
    grid = figure.subplots(len(models), ACROSS, squeeze=False)
    for row, ((c, layers), model) in zip(grid, models.items(), strict=True):
        kept = spectrum.copy()
        kept.flat[data.ranking[c:]] = 0
        results = model.scores(sample.tensor), model.outputs(sample.tensor)[0]
        rebuilt = fft.idctn(kept, norm="ortho")
        panels = panels_of(sample.tensor, rebuilt, *results, sample.truth, sample.truth)
        for axes, (title, pixels) in zip(row, panels.items(), strict=True):
            axes.imshow(pixels, aspect="equal" if len(data.shape) > 1 else "auto")
            axes.set(xticks=[], yticks=[])
            if axes in grid[0]:
                axes.set_title(title, fontsize=10)
        row[0].set_ylabel(f"c = {c:,}, {layers} layers")
    return figure


def _figure(rows: int, columns: int) -> Figure:
    return Figure((PANEL_INCHES * columns, PANEL_INCHES * rows + 0.3), 100, layout="constrained")
