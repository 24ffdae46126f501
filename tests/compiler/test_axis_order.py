import pytest
from graphs import segmenter
from recording import kernel_uses

import tvmseg
from tvmseg.compiler.axis_order import Axis, cheapest_order


@pytest.mark.parametrize(
    ("cells", "frequencies", "lanes", "float_lanes", "order"),
    [
        ((256, 256), (27, 38), 8, 8, [0, 1]),
        ((256, 256), (38, 27), 8, 8, [0, 1]),
        ((20, 96, 96), (3, 14, 14), 8, 8, [0, 1, 2]),
        ((96, 20, 96), (14, 3, 14), 8, 8, [1, 0, 2]),
        ((4, 96, 96), (4, 14, 14), 8, 8, [1, 2, 0]),
        ((1500, 12), (100, 1), 8, 8, [1, 0]),
        ((1500, 32), (100, 4), 8, 8, [0, 1]),
        ((1500, 32), (100, 1), 32, 1, [0, 1]),
        ((1500, 12), (100, 1), 32, 1, [1, 0]),
    ],
)
def test_the_cheapest_axis_goes_first(cells, frequencies, lanes, float_lanes, order):
    axes = [
        Axis(number, n, f, n * f // 3, number == len(cells) - 1)
        for number, (n, f) in enumerate(zip(cells, frequencies, strict=True))
    ]
    assert [axis.number for axis in cheapest_order(axes, lanes, float_lanes)] == order


@pytest.mark.parametrize(
    ("precision", "options"), [("f32", {}), ("int8", {"input": "ros", "mask": "bits"})]
)
def test_a_tall_grid_with_its_short_axis_first_is_right(precision, options, tmp_path):
    bundle = segmenter((1500, 12), 100).compile(tmp_path, "host", precision, tuned=False, **options)
    assert kernel_uses(bundle)[0].site.workload.sizes[1] == 12
    assert tvmseg.verify(bundle).passed
