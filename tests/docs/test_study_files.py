"""The TOML blocks of the manual, each merged into the example study."""

import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w

import jaxnbda as nb
from jaxnbda.specification.covariates import encode_covariates
from jaxnbda.specification.parameters import build_parameter_table
from jaxnbda.specification.priors import check_prior_names, parse_priors
from tests.support.docs_pages import PAGES, find_code_blocks

BLOCKS = [
    pytest.param(page.name, block, id=f"{page.name}-{number}")
    for page in PAGES
    for number, block in enumerate(find_code_blocks(page, "toml"), start=1)
]
# Their examples presuppose TADA, and animals that face several tasks.
MULTIPLE_TASK_PAGES = ("random-effects.md", "sampling.md")


@pytest.fixture(scope="module", name="study_directory")
def write_example_study(tmp_path_factory):
    """Write the example study, with the further tables and columns that the blocks name."""
    directory = tmp_path_factory.mktemp("example")
    nb.write_template(directory)
    rng = np.random.default_rng(0)
    individuals = pd.read_csv(directory / "individuals.csv")
    individuals = individuals.assign(rank=rng.permutation(len(individuals)), brood=individuals.index // 5)
    edges = pd.read_csv(directory / "grooming.csv")
    orders = pd.read_csv(directory / "events.csv")[["id", "order"]]
    tables = {
        "individuals": individuals,
        "animals": individuals.merge(orders, how="left").rename(columns={"id": "ring", "order": "solve_order"}),
        "bouts": edges.set_axis(["groomer", "recipient", "rate"], axis=1),
        "grooming_draws": pd.concat(
            edges.assign(draw=draw, weight=rng.uniform(0.1, 0.9, len(edges))) for draw in range(1, 21)
        ),
    }
    for name in ("affiliative", "early", "late"):
        tables[name] = pd.DataFrame(rng.random((len(individuals), len(individuals))), columns=individuals["id"])
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    return directory


def merge_block(document, block):
    """Return the study `document` with the keys of `block`. A block with a named diffusion is a whole study."""
    if not any(key in block for key in ("diffusion", "model", "compare", "priors")):
        block = {"diffusion": {"networks": block}}
    settings = block.get("diffusion", {})
    if isinstance(settings, list):
        (settings,) = settings
    if "name" in settings:
        return block
    diffusions = [
        diffusion | settings | {"networks": diffusion["networks"] | settings.get("networks", {})}
        for diffusion in document["diffusion"]
    ]
    sections = {name: document.get(name, {}) | keys for name, keys in block.items() if name != "diffusion"}
    return document | sections | {"diffusion": diffusions}


@pytest.mark.parametrize(("page_name", "block"), BLOCKS)
def test_toml_block_gives_valid_study(study_directory, page_name, block):
    document = tomllib.loads((study_directory / "study.toml").read_text())
    if page_name in MULTIPLE_TASK_PAGES:
        document["diffusion"] = [document["diffusion"][0] | {"name": name} for name in ("lid", "string", "lever")]
        document["model"]["method"] = "tada"
    path = study_directory / "merged.toml"
    path.write_text(tomli_w.dumps(merge_block(document, tomllib.loads(block))))

    study = nb.read_study(path)
    assert nb.check(study).models > 1
    model = study.split_varying_terms({})[0].model()
    table = build_parameter_table([model], encode_covariates(study.diffusions, model.covariates))
    check_prior_names(
        parse_priors(study.prior_settings, "priors"), {model: table.get_model_parameters(model)}, "priors"
    )
