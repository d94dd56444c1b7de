"""Parsing of option values."""

import pytest

from jaxnbda.cli.parsing import parse_numbers, parse_numeric_assignments
from jaxnbda.errors import InputError


def test_parse_numbers_expands_ranges():
    assert parse_numbers("--s", "0.1:0.3:0.1, 2:4,8") == [0.1, 0.2, 0.3, 2, 3, 4, 8]


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("0.5:64:log8", [0.5, 1, 2, 4, 8, 16, 32, 64]),
        ("0, 1:100:log5", [0, 1, 3.16, 10, 31.6, 100]),
        ("1:1.01:log9", [1, 1.01]),
    ],
)
def test_parse_numbers_expands_log_grid(argument, expected):
    assert parse_numbers("--s", argument) == expected


def test_numeric_assignments_may_be_a_comma_list():
    arguments = ["s:a[weights=n]=2, asocial:ring[1,2]=-1e-3,b=.5", "c=4"]
    expected = {"s:a[weights=n]": 2, "asocial:ring[1,2]": -0.001, "b": 0.5, "c": 4}
    assert parse_numeric_assignments("--fixed", arguments) == expected
    with pytest.raises(InputError, match="needs a number, not '2,5'"):
        parse_numeric_assignments("--fixed", ["s:a=2,5"])
