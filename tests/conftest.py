import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxnbda as nb
from jaxnbda.errors import InputError

jax.config.update("jax_numpy_rank_promotion", "raise")


def pytest_configure(config):
    """Share one compilation cache among the workers and their subprocesses. It starts empty unless the user set one."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache_directory = tempfile.TemporaryDirectory(prefix="jaxnbda-tests-")
        config.add_cleanup(cache_directory.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache_directory.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def shared_directory():
    """Return the directory of real tables and reference cases beside the repository. They are not distributed."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("../shared is absent")
    return directory


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    """Return a function that writes a file in a temporary working directory, and returns its name."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, content):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write_file


@pytest.fixture
def assert_input_error():
    """Expect an InputError whose problems are one line each, and have all the given phrases."""

    @contextmanager
    def assert_input_error(*phrases):
        with pytest.raises(InputError) as caught:
            yield
        problems = caught.value.problems
        assert not any("\n" in problem for problem in problems)
        assert [phrase for phrase in phrases if phrase not in "\n".join(problems)] == [], problems

    return assert_input_error


@pytest.fixture
def network():
    """Return a network with distinct weights, so that a transposed or mislabelled copy differs from it."""
    weights = np.arange(1, 17).reshape(4, 4) / 8
    np.fill_diagonal(weights, 0)
    return pd.DataFrame(weights, index=list("abcd"), columns=list("abcd"))


@pytest.fixture
def get_contents():
    """Return a function that converts what an analysis uses of a diffusion to values that == can compare."""

    def get_contents(diffusion):
        rows = diffusion.individuals
        presence = diffusion.presence
        arrays = [diffusion.acquisition_time, diffusion.tie_order, diffusion.transmits_after, diffusion.counts]
        arrays += [
            rows.individual_index,
            rows.after,
            rows.weight,
            rows.at_risk,
            presence.individual_index,
            presence.after,
            presence.until,
        ]
        return {
            "settings": (diffusion.ids, diffusion.axis, diffusion.end_time, diffusion.stratum, diffusion.cutoff),
            "arrays": [np.asarray(array).tolist() for array in arrays],
            "covariates": rows.covariates.to_csv(),
            "networks": {
                name: [(after, matrix.toarray().tolist()) for after, matrix in stages]
                for name, stages in diffusion.networks.items()
            },
        }

    return get_contents


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return nb.read_study(nb.write_template(tmp_path_factory.mktemp("study")))


@pytest.fixture(scope="session")
def make_chain_study():
    """Return a function that builds a study on a chain network, with names that HTML and plots must escape."""

    def make_study(learners, copies=1):
        ids = ["=1+1", r"$\nonsense$", "<b>x</b>", *"defghijkl"]
        individuals = pd.DataFrame({"id": ids, "mass": 900 + 10 * (np.arange(12) * 5 % 12)})
        networks = {r"<i>$\oops$": np.eye(12, k=1) + np.eye(12, k=-1)}
        events = [ids[index] for index in learners]
        return nb.Study(
            nb.Diffusion(events, networks, individuals=individuals, demonstrators=ids[:1]) for _ in range(copies)
        )

    return make_study
