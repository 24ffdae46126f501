import numpy as np
import pytest
from graphs import segmenter
from PIL import Image
from scipy import fft

import tvmseg
from tvmseg import TvmsegError
from tvmseg.compiler.importer import import_onnx
from tvmseg.compiler.recognition import recognise
from tvmseg.reports.picture import MASK_COLOUR


@pytest.mark.parametrize("shape", [(100,), (32, 64), (8, 16, 16)])
def test_it_writes_each_mask_and_draws_it(shape, tmp_path):
    case = segmenter(shape, c=20)
    inputs = case.inputs(2)
    np.save(tmp_path / "stack.npy", inputs)
    report = tvmseg.run(case.compile(tmp_path), [tmp_path / "stack.npy"], out=tmp_path / "out")
    expected = case.scores(inputs) > case.threshold
    np.testing.assert_array_equal([np.load(path) for path in report.masks], expected)

    pixels = np.asarray(Image.open(report.pictures[0]))
    assert pixels.shape[1] > 4 * 256
    painted = (pixels[:, -264:] == MASK_COLOUR).all(axis=2).sum() / (256 * (len(pixels) - 32))
    planes = expected[0].reshape(-1, *np.atleast_2d(expected[0]).shape[-2:])
    assert painted == pytest.approx(planes.mean(axis=(1, 2)).max(), abs=0.02)


def test_the_reconstruction_keeps_the_masks_frequencies_and_no_others(small):
    tensor = small.inputs(1)[0]
    reconstruction = recognise(import_onnx(small.model)).forward.reconstruct(tensor)
    before, after = (fft.dctn(each, norm="ortho") for each in (tensor, reconstruction))
    kept = np.abs(after) > 1e-4
    assert kept.sum() == 40
    np.testing.assert_allclose(after[kept], before[kept], atol=1e-4)


def test_one_bad_input_leaves_no_output_at_all(small, small_bundle, tmp_path):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/a.npy", small.inputs(70))
    np.save(tmp_path / "data/b.npy", np.full(small.shape, np.nan))
    with pytest.raises(TvmsegError, match=r"b\.npy"):
        tvmseg.run(small_bundle, tmp_path / "data", out=tmp_path / "out", pictures=False)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_results_beside_their_inputs_are_never_read_as_data(small, small_bundle, tmp_path):
    np.save(tmp_path / "scan.npy", small.inputs(1)[0])
    first, second = (tvmseg.run(small_bundle, tmp_path, out=tmp_path) for _ in range(2))
    assert first.masks == second.masks == [tmp_path / "scan.tvmseg-mask.npy"]


def test_a_folder_in_the_way_of_one_result_stops_them_all(small_bundle, tmp_path):
    (tmp_path / "3.tvmseg-overview.png").mkdir()
    with pytest.raises(TvmsegError, match="is a folder"):
        tvmseg.run(small_bundle, out=tmp_path)
    assert len(list(tmp_path.iterdir())) == 1
