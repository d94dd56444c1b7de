"""Reading of study files."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from jaxnbda import read_study, write_template
from jaxnbda.io import table_cache
from jaxnbda.specification.parameters import ROLES

BLOCK = '[[diffusion]]\nname = "{}"\nevents = "events.csv"\nindividuals = "animals.csv"\nnetworks.{} = "edges.csv"\n'
STUDY = "format = 1\n" + BLOCK.format("north", "wild") + BLOCK.format("south", "captive")


@pytest.fixture
def read_study_text(write_file):
    """Return a function that reads the text of a study file, in a directory with the tables of two diffusions."""
    write_file("field/events.csv", "diffusion,id,time\nnorth,a,1\nsouth,b,2\nnorth,b,3\n")
    write_file("field/animals.csv", "diffusion,id,sex\nnorth,a,M\nnorth,b,F\nsouth,b,M\nsouth,c,F\nsouth,d,F\n")
    write_file("field/edges.csv", "diffusion,from,to,weight\nnorth,a,b,1\nsouth,b,c,2\n")
    return lambda text=STUDY: read_study(write_file("field/study.toml", text))


def test_read_study_reads_shared_table_once(read_study_text, monkeypatch):
    file_names = []
    read_table = table_cache.read_table

    def record_read(source, *arguments, **keywords):
        file_names.append(source)
        return read_table(source, *arguments, **keywords)

    monkeypatch.setattr(table_cache, "read_table", record_read)
    study = read_study_text()
    north, south = study.diffusions
    assert sorted(file_names) == ["animals.csv", "edges.csv", "events.csv"]
    assert (north.acquisition_time.tolist(), south.acquisition_time.tolist()) == ([1, 3], [2, np.inf, np.inf])
    assert south.networks["captive"][0][1].toarray().tolist() == [[0, 2, 0], [2, 0, 0], [0, 0, 0]]
    assert study.network_names == study.model().networks == ("wild", "captive")
    assert set(study.checksums) == {"study.toml", *file_names}
    assert study.describe().startswith("study.toml: 2 diffusions, 4 animals (an id in several diffusions counts once)")


def test_read_study_rejects_rows_of_unknown_diffusion_unless_ignored(read_study_text, assert_input_error):
    with assert_input_error("events.csv, row 3: no diffusion is called 'south'"):
        read_study_text(BLOCK.format("north", "wild"))
    assert len(read_study_text('other_diffusions = "ignore"\n' + BLOCK.format("north", "wild")).diffusions) == 1


def test_read_study_reports_all_problems(read_study_text, write_file, assert_input_error):
    write_file("field/events.csv", "diffusion,id,time\nnorth,aa,1\nsouth,b,soon\n")
    write_file("field/edges.csv", "diffusion,from,to,weight\nnorth,a,b,-1\nsouth,b,z,2\n")
    with assert_input_error("'aa'", "'soon'", "'-1'", "'z'", "'Ghost'", "'metod'", "'covariate'"):
        read_study_text(STUDY + 'demonstrators = ["Ghost"]\n[model]\nmetod = "tada"\n[compare]\ncovariate = ["sex"]\n')


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("", "has no diffusion"),
        ("[[diffusion]]\nname = north\n", "line 2"),
        (STUDY.replace("format = 1", "format = 2"), "format = 2"),
        (STUDY.replace("format", "fromat"), "Did you mean 'format'?"),
        (STUDY + "end = 3\n", "diffusion 'south': there is no key 'end'"),
        (STUDY.replace('events = "events.csv"', ""), "has no events"),
        (STUDY.replace('"events.csv"', "3"), "is not a table"),
        (STUDY.replace("animals.csv", "aminals.csv"), "Did you mean 'animals.csv'?"),
        (STUDY + BLOCK.format("south", "wild"), "several diffusions are called 'south'"),
        ("model = 3\n" + STUDY, "is not a table"),
    ],
)
def test_read_study_describes_invalid_file(read_study_text, assert_input_error, text, expected_text):
    with assert_input_error(expected_text):
        read_study_text(text)


def test_read_study_accepts_byte_order_mark_and_crlf(read_study_text):
    assert read_study_text(STUDY.replace("\n", "\r\n").encode("utf-8-sig")).describe() == read_study_text().describe()


def test_read_study_imports_neither_jax_nor_optional_readers(tmp_path):
    code = (
        "import sys, jaxnbda as nb; nb.read_study(sys.argv[1]).models(); "
        "print(sorted({'jax', 'networkx', 'openpyxl', 'rdata'} & set(sys.modules)))"
    )
    process = subprocess.run([sys.executable, "-c", code, write_template(tmp_path)], capture_output=True, text=True)
    assert process.stdout == "[]\n", process.stderr


def test_reference_cases_have_expected_event_counts(shared_directory):
    expected = sorted(shared_directory.glob("cases/*/expected/fit.csv"))
    assert expected
    for file in expected:
        study = read_study(file.parents[1])
        study.model()
        assert sum(diffusion.is_event.sum() for diffusion in study.diffusions) == pd.read_csv(file).events[0], file


def test_reference_cases_have_expected_models(shared_directory):
    expected = sorted(shared_directory.glob("cases/*/expected/models.csv"))
    assert expected
    for file in expected:
        actual = [
            [*("+".join(sorted(getattr(model, key))) for key in ("networks", *ROLES)), model.baseline]
            for model in read_study(file.parents[1]).models()
        ]
        table = pd.read_csv(file, keep_default_na=False)[["networks", *ROLES, "baseline"]]
        assert sorted(actual) == sorted(table.to_numpy().tolist()), file
