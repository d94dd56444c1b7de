"""Small studies with three networks and many covariates, for tests of model specifications."""

import numpy as np
import pandas as pd

from jaxnbda import Diffusion, Study

INDIVIDUAL_COUNT = 24
RANDOM_COVARIATES = [f"x{index}" for index in range(10)]


def make_diffusion(site, events=("1", "2"), stratum=None, **columns):
    rng = np.random.default_rng(site)
    individuals = pd.DataFrame(rng.random((INDIVIDUAL_COUNT, len(RANDOM_COVARIATES))), columns=RANDOM_COVARIATES)
    individuals = individuals.assign(
        id=range(INDIVIDUAL_COUNT), site=site, sex=["M", "F"] * (INDIVIDUAL_COUNT // 2), **columns
    )
    networks = {name: rng.random((INDIVIDUAL_COUNT, INDIVIDUAL_COUNT)) for name in "abc"}
    return Diffusion(events, networks, individuals=individuals, demonstrators=[0], stratum=stratum)


def make_study(model=None, compare=None, **settings):
    return Study(make_diffusion(1, **settings), model, compare)
