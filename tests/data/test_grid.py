import numpy as np
from matplotlib.path import Path as Polygon

from tvmseg.data.grid import Grid


def test_row_zero_is_farthest_forward_and_column_zero_farthest_left():
    cells = Grid().cells_in_boxes(np.array([[12.75, 12.55, 0, 0.05, 0.05, 1, 0]]))
    assert np.argwhere(cells).tolist() == [[0, 2]]


def test_a_box_covers_the_cell_centres_inside_its_corners():
    rng = np.random.default_rng(0)
    centres = np.linspace(12.75, -12.75, 256)
    points = np.stack(np.meshgrid(centres, centres, indexing="ij"), axis=-1).reshape(-1, 2)
    for _ in range(40):
        x, y = rng.uniform(-16, 16, 2)
        length, width, yaw = rng.uniform(1, 12), rng.uniform(1, 3), rng.uniform(-7, 7)
        corners = np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j])
        corners = (corners.real * length + 1j * corners.imag * width) / 2 * np.exp(1j * yaw)
        polygon = Polygon(np.stack([x + corners.real, y + corners.imag], axis=1))
        cells = Grid().cells_in_boxes(np.array([[x, y, 0, length, width, 1.5, yaw]]))
        np.testing.assert_array_equal(cells.ravel(), polygon.contains_points(points))


def test_the_view_is_the_whole_angle_of_a_wedge_that_points_forward():
    assert Grid().cells_in_view(180)[:128].all()
    assert not Grid().cells_in_view(180)[128:].any()
    assert abs(Grid().cells_in_view(90).mean() - 0.25) < 0.005
