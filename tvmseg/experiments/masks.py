"""Table I: how much of the input a tailored mask keeps, beside a square one."""

from tvmseg.experiments.results import MaskRow
from tvmseg.model.compressed import Compressed
from tvmseg.model.mask import square_ranking

SIZES = 64, 256, 1024, 4096, 16384


def compare_masks(data: Compressed) -> list[MaskRow]:
    """The DCT is orthonormal, so a reconstruction's error is the energy that its mask drops."""
    cells, rankings = len(data.ranking), (square_ranking(data.shape), data.ranking)
    sizes = [c for c in SIZES if c < cells] or [cells // 2 or 1]
    return [
        MaskRow(c, *(float(data.test_energy[ranking[c:]].sum()) / cells for ranking in rankings))
        for c in sizes
    ]
