"""The sparse form of the simulator's network, against the dense form."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.engine import simulation_arrays
from jaxnbda.engine.parameter_values import build_theta
from jaxnbda.engine.parameterisation import Parameterisation
from tests.support.reference_likelihood import ReferenceLikelihood
from tests.support.studies import build_study, draw_parameters, make_random_study


@pytest.mark.parametrize("method", ["oada", "tada"])
def test_sparse_and_dense_networks_give_equal_events(method, monkeypatch):
    diffusions, model = make_random_study(0, method=method, networks=["a|b", "c|homogeneous"], fixed={})
    assert len(diffusions) > 1
    diffusions = [tables | {"stratum": "shared"} for tables in diffusions]
    values = draw_parameters(np.random.default_rng(0), ReferenceLikelihood(diffusions, model).names)
    study = build_study(diffusions, model)
    expected = nb.simulate(study, values, replicates=100).events

    monkeypatch.setattr(simulation_arrays, "SMALL_ENTRY_COUNT", 0)
    monkeypatch.setattr(simulation_arrays, "MAX_SPARSE_DENSITY", np.inf)
    monkeypatch.delattr(simulation_arrays, "DenseNetwork")
    pd.testing.assert_frame_equal(nb.simulate(study, values, replicates=100).events, expected, rtol=1e-9)


@pytest.mark.parametrize("network", ["star", "homogeneous"])
def test_input_size_is_linear_in_edge_count(network):
    individual_count, snapshot_count = 3000, 4  # above SMALL_ENTRY_COUNT even with one snapshot
    ids = [f"n{index}" for index in range(individual_count)]
    edges = pd.concat(
        pd.DataFrame({"from": ids[index], "to": ids[snapshot_count:], "weight": 1.0, "after": index})
        for index in range(snapshot_count)
    )
    tables = {
        "individuals": pd.DataFrame({"id": ids}),
        "events": pd.DataFrame({"id": ids[:6], "time": range(1, 7)}),
        "networks": {"star": edges},
    }
    study = build_study([tables], {"method": "tada", "networks": [network]})
    model = study.model()
    parameterisation = Parameterisation(study, [model])
    theta = build_theta(parameterisation, model, {f"s:{network}": 2, "baseline:scale": 10})
    inputs = simulation_arrays.Stratum(parameterisation, [0]).build_inputs(theta, False, 6, np.inf, np.uint64(0))
    assert sum(array.nbytes for array in jax.tree.leaves(inputs)) < 200 * len(edges)
