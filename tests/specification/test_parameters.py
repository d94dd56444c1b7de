import pytest

from jaxnbda.specification.model import Model
from jaxnbda.specification.parameters import (
    SCALE,
    SHAPE,
    ParameterSpec,
    Transform,
    build_parameter_table,
    is_model_parameter,
    parse_parameter_name,
)

LABELS = {"sex": ["sex[M]", "sex[U]"], "mass[g]": ["mass[g]"]}
CONSTANT_MODEL = Model(method="tada", baseline="constant", networks=("a|b",), multiplicative=("mass[g]",))
WEIBULL_MODEL = Model(method="tada", baseline="weibull", networks=("c", "a|b"), asocial=("sex",))


def test_table_orders_the_parameters_of_all_models_by_kind():
    table = build_parameter_table([CONSTANT_MODEL, WEIBULL_MODEL], LABELS)
    assert table.names[table.s_slice] == ("s:a|b", "s:c")
    assert table.names[table.coefficient_slice] == ("asocial:sex[M]", "asocial:sex[U]", "multiplicative:mass[g]")
    assert (table.scale_index, table.shape_index, len(table)) == (5, 6, 7)
    assert table.is_log_scale.tolist() == [True, True, False, False, False, True, True]


def test_table_of_asocial_oada_is_empty():
    table = build_parameter_table([Model()], LABELS)
    assert table.names == table.networks == table.coefficients == ()
    assert not table.has_baseline


def test_get_model_parameters_omits_the_terms_of_other_models():
    table = build_parameter_table([CONSTANT_MODEL, WEIBULL_MODEL], LABELS)
    names = [spec.name for spec in table.get_model_parameters(CONSTANT_MODEL)]
    assert names == ["s:a|b", "multiplicative:mass[g]", SCALE]


def test_parse_parameter_name_separates_kind_term_and_label():
    assert parse_parameter_name("social:site[a:b]") == ParameterSpec(
        name="social:site[a:b]", kind="social", term="site", label="site[a:b]", transform=Transform.IDENTITY
    )


@pytest.mark.parametrize(
    ("model", "name", "expected"),
    [
        (CONSTANT_MODEL, "s:a|b", True),
        (CONSTANT_MODEL, "s:a", False),
        (CONSTANT_MODEL, "multiplicative:mass[g]", True),
        (CONSTANT_MODEL, "asocial:mass[g]", False),
        (CONSTANT_MODEL, SHAPE, False),
        (WEIBULL_MODEL, SHAPE, True),
        (WEIBULL_MODEL, "asocial:sex[M]", True),
        (WEIBULL_MODEL, "asocial:sexes", False),
        (WEIBULL_MODEL, "networks:c", False),
        (Model(), SCALE, False),
    ],
)
def test_is_model_parameter_matches_kind_and_term(model, name, expected):
    assert is_model_parameter(model, name) is expected
