"""Budgets and lists, as people type them."""

import pytest

from tvmseg import TvmsegError
from tvmseg.choosing.budget import Budget
from tvmseg.cli.lists import numbers


@pytest.mark.parametrize(
    "typed", ["200us", "200 µs", "200\u03bcs", " 200US ", "0.2ms", ".2 mSec", "2e-4s", "200,000ns"]
)
def test_every_spelling_of_a_latency_is_the_same(typed):
    assert Budget.of(typed, None, None) == Budget(latency_us=200)


@pytest.mark.parametrize(
    ("typed", "size"),
    [
        ("4MB", 4_000_000),
        ("4 MiB", 4 << 20),
        ("4mib", 4 << 20),
        ("512K", 512 << 10),
        ("4.1kb", 4100),
    ],
)
def test_memory_is_decimal_or_binary_as_its_unit_says(typed, size):
    assert Budget.of(None, None, typed) == Budget(memory_bytes=size)


@pytest.mark.parametrize("typed", [80_000, "80000", "80,000", "80_000", "80k", "0.08M"])
def test_steps_need_no_unit(typed):
    assert Budget.of(None, typed, None) == Budget(steps=80_000)


@pytest.mark.parametrize(
    ("budgets", "words"),
    [
        (("200", None, None), "latency budget '200' has no unit; write it as 200us"),
        ((0.2, None, None), "has no unit"),
        ((None, None, "4"), "memory budget '4' has no unit"),
        (("0,200ms", None, None), "cannot be read"),
        (("-1ms", None, None), "cannot be read"),
        (("4MiB", None, None), "cannot be read"),
        (("", None, None), "cannot be read"),
        ((None, "200us", None), "cannot be read"),
        ((None, None, "0kB"), "is zero"),
    ],
)
def test_an_unclear_budget_is_refused(budgets, words):
    with pytest.raises(TvmsegError, match=words):
        Budget.of(*budgets)


@pytest.mark.parametrize("typed", ["512,64", " 512, 64, ", "512;64", "512 64", "512,64,0512"])
def test_a_list_keeps_its_order_and_drops_repeats(typed):
    assert numbers("--c", typed) == [512, 64]


@pytest.mark.parametrize("typed", ["", " , ", "64,many", "64-512", "6.4", "-1", "²", "9" * 5000])
def test_a_bad_list_names_its_option(typed):
    with pytest.raises(TvmsegError, match=r"^--c [^\n]*$"):
        numbers("--c", typed)
