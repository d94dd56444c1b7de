"""Round trips through write_study and write_csv."""

import csv

import numpy as np
import pandas as pd
import pytest

from jaxnbda import Diffusion, Sightings, Study, example_sightings, read_study, write_study
from jaxnbda.data.individuals import get_levels
from jaxnbda.report.csv_writer import write_csv, write_paper_table
from jaxnbda.report.page import ReportTable
from jaxnbda.specification.covariates import encode_covariates
from jaxnbda.study.replicates import read_orders

FORMULA_IDS = ["-/RG", "'-/RG", "+/BY", "=1+1", "@W/K", "'Ann"]


def assert_round_trip(study, directory, get_contents):
    restored = read_study(write_study(study, directory))
    assert list(map(get_contents, restored.diffusions)) == list(map(get_contents, study.diffusions))
    assert [diffusion.name for diffusion in restored.diffusions] == [diffusion.name for diffusion in study.diffusions]
    assert (restored.model(), restored.models()) == (study.model(), study.models())


def test_write_study_round_trips_dates_and_special_names(tmp_path, network, get_contents):
    ids = ["NA", 'a "b", c', "007", "Zoë"]
    network = network.set_axis(ids).set_axis(ids, axis=1) / 3
    individuals = {"id": [*ids, "NA"], "after": [None] * 4 + ["2016-10-23"], "w": [1, 2, 3, 4, 5]}
    dated = Diffusion(
        {"id": ids[:3], "time": ["2016-10-22 07:13", "2016-10-24", "2016-10-24"], "order": [None, 0, 1]},
        {"near by": [{"file": network}, {"file": 0 * network, "after": "2016-10-23"}]},
        name="../a/b",
        individuals=individuals | {"at_risk": [1, 1, 0, 1, 1], "mass": [1.5, None, 2, 3, 4]},
        weights="w",
        demonstrators=["Zoë"],
        presence={"id": ["007"], "until": ["2016-10-25"]},
        end_time="2016-11-01",
        stratum="x",
    )
    planned = Diffusion(None, {"events": network}, name="../A/B")
    study = Study([dated, planned], {"fixed": {"s:near by": 2}}, {"model": [{"networks": ["near by"]}]})
    assert_round_trip(study, tmp_path / "new", get_contents)
    assert [path.name for path in tmp_path.iterdir()] == ["new"]


def test_write_study_round_trips_sighting_counts(tmp_path, get_contents):
    groups = example_sightings(12, 60)
    by_period = Sightings(groups.assign(day=np.arange(60) // 4), period="day")
    together, apart = (
        pd.DataFrame(values, by_period.ids, by_period.ids)
        for values in (by_period.together + np.diag(by_period.counts), by_period.apart)
    )
    networks = {
        "counted": {"sightings": together, "apart": apart},
        "daily": {"sightings": by_period, "index": "hwi"},
        "groups": {"sightings": groups, "cutoff": 3, "rule": "keep"},
    }
    assert_round_trip(Study(Diffusion(["A03", "stranger"], networks)), tmp_path, get_contents)


def test_write_study_keeps_numeric_factor_categorical(tmp_path, network):
    individuals = {"id": list("abcd"), "year": pd.Categorical([2019, 2020] * 2)}
    restored = read_study(write_study(Study(Diffusion(["a"], network, individuals=individuals)), tmp_path))
    assert list(encode_covariates(restored.diffusions, ["year"], restored.model().reference)["year"]) == ["year[2020]"]


def test_write_study_round_trips_reference_cases(tmp_path, shared_directory, get_contents):
    for name in ("fledglings_published", "oada_stratified", "oada_transmits_after", "hard_tada_tiny_units"):
        assert_round_trip(read_study(shared_directory / "cases" / name), tmp_path / name, get_contents)


def test_write_study_keeps_first_observed_level_as_reference(tmp_path, network):
    age = pd.Categorical(["old", "young", None, "adult"], categories=["chick", "young", "adult", "old"])
    diffusion = Diffusion(["a"], network, individuals=pd.DataFrame({"id": list("dcba"), "age": age}))
    assert get_levels([diffusion.individuals.get_covariate("age")]) == ["young", "adult", "old"]
    assert read_study(write_study(Study(diffusion), tmp_path)).model_settings["reference"] == {"age": "young"}


@pytest.mark.parametrize("ids", [FORMULA_IDS, ["R|G", "R|B", "Y|Y"], ["a;1", "b;2", "Zoë;3"], ['"a', "b,c", "NA"]])
def test_write_study_restores_ids_and_writes_no_formula(tmp_path, get_contents, ids):
    weights = np.random.default_rng(0).random((len(ids), len(ids)))
    diffusion = Diffusion(ids[1:], weights, individuals=ids, demonstrators=ids[:1])
    assert get_contents(read_study(write_study(diffusion, tmp_path)).diffusions[0]) == get_contents(diffusion)
    for path in tmp_path.glob("*.csv"):
        rows = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        assert [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))] == []


@pytest.mark.parametrize("ids", [FORMULA_IDS, ["Ann", "Bob", "Ann Bob", "Ann;Bob"]])
def test_write_study_restores_ids_of_sightings(tmp_path, get_contents, ids):
    groups = pd.DataFrame(np.tril(np.ones((len(ids), len(ids)), int)), columns=ids)
    diffusion = Diffusion(ids[:2], {"social": {"sightings": groups}})
    assert get_contents(read_study(write_study(diffusion, tmp_path)).diffusions[0]) == get_contents(diffusion)


def test_saved_events_read_back_as_replicates(tmp_path):
    study = Study(Diffusion(None, np.ones((len(FORMULA_IDS),) * 2), individuals=FORMULA_IDS))
    orders = np.arange(len(FORMULA_IDS)) + 1
    write_csv(pd.DataFrame({"replicate": 0, "id": sorted(FORMULA_IDS), "order": orders}), tmp_path / "events.csv")
    draws = read_orders(tmp_path / "events.csv", study)
    assert draws.problems.tolist() == [""]
    assert draws.events[0].acquisition_time.tolist() == [orders.tolist()]


def test_byte_order_mark_is_written_where_excel_needs_it(tmp_path):
    path = tmp_path / "table.csv"
    write_csv(pd.DataFrame({"id": ["Zoë"]}), path)
    assert path.read_bytes() == "id\nZoë\n".encode("utf-8-sig")
    write_csv(pd.DataFrame({"id": ["Ann"]}), path)
    assert path.read_bytes() == b"id\nAnn\n"
    write_paper_table(ReportTable("Animals", pd.DataFrame({"id": ["Ann"]})), path)
    assert path.read_bytes() == "id\nAnn\n".encode("utf-8-sig")


def test_write_study_keeps_dates_without_start(tmp_path, network, get_contents):
    diffusion = Diffusion(
        {"id": ["a", "b"], "time": ["2022-04-07 06:30:01.5", "2022-04-09"], "transmits_after": ["2022-04-08", ""]},
        [{"file": network}, {"file": network.T, "after": "2022-04-08"}],
        presence={"id": ["c"], "until": ["2022-04-08"]},
        end_time="2022-04-20",
    )
    (restored,) = read_study(write_study(diffusion, tmp_path)).diffusions
    assert restored.is_origin_inferred
    assert get_contents(restored) == get_contents(diffusion)


def test_wrong_argument_types_raise_input_error(tmp_path, network, assert_input_error):
    diffusion = Diffusion(["a"], network)
    with assert_input_error("study must be a Study or a Diffusion", "str"):
        write_study(str(tmp_path), diffusion)
    with assert_input_error("folder must be a path", "NoneType"):
        write_study(diffusion, None)
    with assert_input_error("path must be a path", "Diffusion"):
        read_study(diffusion)


def test_write_study_separates_names_that_differ_only_after_case_folding(tmp_path, network):
    learners = {"Straße 1": "a", "Straße_1": "b"}
    study = Study([Diffusion([learner], network, name=name) for name, learner in learners.items()])
    restored = read_study(write_study(study, tmp_path))
    assert {item.name: item.ids[item.is_event.argmax()] for item in restored.diffusions} == learners
