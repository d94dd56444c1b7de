"""Parsing of dates."""

import pytest

from jaxnbda.io.dates import format_date, parse_date_column
from jaxnbda.io.reader import read_table


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10-Aug-90"], "1990-08-10"),
        (["2016-10-22T06:30"], "2016-10-22 06:30:00"),
        (["Oct 22, 2016"], "2016-10-22"),
        (["01/02/2016", "22/10/2016"], "2016-02-01"),
        (["01/02/2016", "10/22/2016"], "2016-01-02"),
    ],
)
def test_parse_date_column_infers_day_month_order(cells, expected):
    candidates = parse_date_column(read_table({"date": cells}, "dates"), "date")
    assert {format_date(days[0]) for days in candidates} == {expected}
