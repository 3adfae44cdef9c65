import pytest

from trimtab.common.units import duration, size


@pytest.mark.parametrize(
    ("seconds", "digits", "words"),
    [
        (0, 4, "0 s"),
        (0.0098765, 3, "9.88 ms"),
        (0.99996, 4, "1 s"),
        (8.551, 3, "8.55 s"),
        (-0.0123, 3, "-12.3 ms"),
        (999.6, 3, "1000 s"),
        (25641.09, 3, "25,641 s"),
    ],
)
def test_a_time_takes_the_unit_that_suits_it_once_rounded(seconds, digits, words):
    assert duration(seconds, digits) == words


@pytest.mark.parametrize(("count", "words"), [(0, "0 B"), (1023, "1023 B"), (1536, "1.5 KiB"), (2**60, "1024 PiB")])
def test_a_size_takes_a_binary_unit(count, words):
    assert size(count) == words
