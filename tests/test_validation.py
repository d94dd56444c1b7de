"""The validators, and their use by the public functions."""

import numpy as np
import pytest

import jaxnbda as nb
from jaxnbda import validation

ARRAY = np.array([1, 2])


@pytest.mark.parametrize("value", [True, "1", None, np.nan, np.inf, 10**400, ARRAY], ids=lambda value: str(value)[:9])
@pytest.mark.parametrize("validate", [validation.validate_number, validation.validate_integer])
def test_numeric_validators_reject_other_values(assert_input_error, validate, value):
    with assert_input_error("starts must be"):
        validate("starts", value)


def test_validate_integer_accepts_integral_float():
    assert repr(validation.validate_integer("replicates", 1e4)) == "10000"


def test_error_collector_reports_each_problem_once():
    errors = validation.ErrorCollector()
    with errors.collect():
        raise nb.InputError("first", "second")
    errors.add("first", "third")
    with pytest.raises(nb.InputError) as error:
        errors.raise_if_any()
    assert error.value.problems == ("first", "second", "third")


def test_format_items_counts_unlisted_items():
    assert validation.format_items(range(12), quoted=False) == "0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 2 more"


@pytest.mark.parametrize("keyword", ["method", "baseline", "ties", "tied_by", "level", "progress", "limits", "solver"])
@pytest.mark.parametrize("function", [nb.fit, nb.compare])
def test_array_as_setting_raises_input_error(study, assert_input_error, function, keyword):
    with assert_input_error(keyword):
        function(study, **{keyword: ARRAY})


def test_simulate_rejects_array_as_end_time(network, assert_input_error):
    parameters = {"s:social": 1, "baseline:scale": 1}
    with assert_input_error("end_time"):
        nb.simulate(nb.Study(nb.Diffusion(None, network)), parameters, method="tada", end_time=ARRAY)


def test_flags_accept_zero_and_one_but_no_other_integer(assert_input_error):
    validation.validate_flags(progress=0, limits=1, raw=None)
    with assert_input_error("progress must be true or false, not 2"):
        validation.validate_flags(progress=2)
