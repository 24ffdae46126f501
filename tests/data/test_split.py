import numpy as np
import pytest

from tvmseg.data import Samples
from tvmseg.data.split import split_by_sequence


def rows_of(sequences, seed=0):
    split = split_by_sequence(Samples(tuple(sequences), list), seed)
    return [np.flatnonzero(f).tolist() for f in (split.training, split.validation, split.test)]


@pytest.mark.parametrize("seed", range(5))
def test_the_shares_are_80_10_10_and_no_sequence_is_on_two_sides(seed):
    sequences = np.random.default_rng(0).integers(60, size=1000).astype(str)
    splits = rows_of(sequences, seed)
    assert sorted(np.concatenate(splits)) == list(range(1000))
    assert sum(len(set(sequences[rows])) for rows in splits) == 60
    assert [len(rows) for rows in splits[1:]] == pytest.approx([100, 100], abs=10)


def test_of_a_few_long_sequences_the_longest_trains():
    splits = rows_of("a" * 50 + "b" * 40 + "c" * 60)
    assert splits == [[*range(90, 150)], [*range(50)], [*range(50, 90)]]


@pytest.mark.parametrize("seed", range(5))
def test_tiny_sequences_beside_a_huge_one_fill_both_held_out_splits(seed):
    training, validation, test = rows_of("a" * 100 + "bcd", seed)
    assert training[:100] == [*range(100)] and validation and test


def test_the_split_does_not_depend_on_the_sequences_names():
    numbers = np.arange(200) // 4
    assert rows_of(f"/here/{n}" for n in numbers) == rows_of(f"/there/{-n}" for n in numbers)


def test_a_lone_sequence_is_cut_into_stretches_with_gaps():
    assert rows_of("a" * 100) == [[*range(76)], [*range(78, 88)], [*range(90, 100)]]
