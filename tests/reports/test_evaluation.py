import numpy as np
import pytest
from sklearn import metrics

import tvmseg
from tvmseg import TvmsegError


@pytest.mark.parametrize("kind", ["bundle", "onnx"])
def test_the_figures_are_pooled_over_the_labelled_cells(
    kind, small, small_bundle, small_file, tmp_path
):
    random, inputs = np.random.default_rng(0), small.inputs(6)
    scores = small.scores(inputs)
    truths = scores + scores.std() * random.standard_normal(scores.shape) > small.threshold
    labelled = random.random(scores.shape) < np.linspace(0.1, 1, 6)[:, None, None]
    np.savez(tmp_path / "data.npz", inputs=inputs, truths=truths, labelled=labelled)
    report = tvmseg.evaluate(
        small_bundle if kind == "bundle" else small_file, [tmp_path / "data.npz"]
    )

    truth, score = truths[labelled], scores[labelled]
    mask = score > small.threshold
    assert (report.average_precision, report.precision, report.recall, report.iou) == pytest.approx(
        (
            metrics.average_precision_score(truth, score),
            metrics.precision_score(truth, mask),
            metrics.recall_score(truth, mask),
            metrics.jaccard_score(truth, mask),
        ),
        abs=2e-4,
    )
    assert (report.samples, report.labelled_cells) == (6, labelled.sum())


def test_data_without_anything_to_find_is_refused(small, small_bundle, tmp_path):
    np.save(tmp_path / "bare.npy", small.inputs(2))
    with pytest.raises(TvmsegError, match="has no truth"):
        tvmseg.evaluate(small_bundle, tmp_path / "bare.npy")
    np.savez(tmp_path / "empty.npz", inputs=small.inputs(2), truths=np.zeros((2, 48, 64), bool))
    with pytest.raises(TvmsegError, match="no labelled cell is positive"):
        tvmseg.evaluate(small_bundle, tmp_path / "empty.npz")
