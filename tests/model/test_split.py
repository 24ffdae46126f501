import numpy as np
import pytest

from tvmseg.model.split import split_by_sequence


@pytest.mark.parametrize("seed", range(5))
def test_about_a_tenth_validates_and_no_sequence_is_on_both_sides(seed):
    sequences = np.random.default_rng(0).integers(60, size=1000).astype(str)
    split = split_by_sequence(sequences.tolist(), seed)
    assert (split.training ^ split.validation).all()
    assert not set(sequences[split.training]) & set(sequences[split.validation])
    assert 90 <= split.validation.sum() <= 110


def test_of_a_few_long_sequences_the_shortest_validates():
    split = split_by_sequence(["a"] * 50 + ["b"] * 40 + ["c"] * 60, 0)
    assert np.flatnonzero(split.validation).tolist() == list(range(50, 90))


def test_a_lone_sequence_validates_on_its_end_after_a_gap():
    split = split_by_sequence(["a"] * 100, 0)
    assert np.flatnonzero(split.training).tolist() == list(range(88))
    assert np.flatnonzero(split.validation).tolist() == list(range(90, 100))
