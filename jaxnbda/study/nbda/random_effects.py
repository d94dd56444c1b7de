"""The random effects of nbdaData objects. Their levels are converted as numeric codes, and then get their labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnbda.data.diffusion import Diffusion
from jaxnbda.errors import InputError
from jaxnbda.io.table import as_texts
from jaxnbda.specification.random_effects import require_estimable_sds
from jaxnbda.study.nbda.objects import NbdaObject
from jaxnbda.study.study import Study
from jaxnbda.validation import format_items

# The label of code 0. An object stores no level for an individual that is never at risk.
UNKNOWN_LEVEL = "unknown"


class LevelCodes(NamedTuple):
    """One random effect of all objects."""

    labels: np.ndarray  # by code
    codes: list[np.ndarray]  # for each object, the code of each long row


def list_random_aliases(objects: Sequence[NbdaObject]) -> list[tuple[str, ...]]:
    """Return the names, in all objects, of each random effect that all of them have. NBDA matches them by position."""
    return list(zip(*(nbda_object.random_effect_names for nbda_object in objects), strict=False))


def encode_levels(objects: Sequence[NbdaObject], position: int) -> LevelCodes:
    """Encode the levels of the random effect at `position`, which are matched as text across the objects."""
    texts = []
    for nbda_object in objects:
        values: np.ndarray = np.ma.filled(np.ma.array(nbda_object.slots.randomEffectdata, dtype=object), np.nan)
        texts.append(as_texts(values.reshape(-1, len(nbda_object.random_effect_names))[:, position]))
    labels = pd.Index(np.concatenate([[UNKNOWN_LEVEL], *texts]), dtype=object).unique()
    return LevelCodes(labels=labels.to_numpy(), codes=[labels.get_indexer(column).astype(float) for column in texts])


def label_levels(study: Study, effects: Mapping[str, LevelCodes]) -> Study:
    """Return the study with labels instead of the codes in each column of `effects`."""

    def label_diffusion(diffusion: Diffusion) -> Diffusion:
        covariates = diffusion.individuals.covariates.copy()
        for name, effect in effects.items():
            covariates[name] = pd.Series(effect.labels[covariates[name].to_numpy(int)], dtype=object)
        return diffusion.replace(individuals=replace(diffusion.individuals, covariates=covariates))

    return study.replace(list(map(label_diffusion, study.diffusions)))


def add_random_terms(study: Study, objects: Sequence[NbdaObject], names: Sequence[str]) -> tuple[Study, list[str]]:
    """Return the study with each estimable column of `names` in `random`, and notes on the random effects."""
    method = study.model_settings["method"]
    terms: list[str] = []
    notes = []
    for name in names:
        try:
            require_estimable_sds(study.diffusions, [*terms, name], method, "[model]")
        except InputError as error:
            notes.append(f"the random effect {name!r} was left out. {error.problems[0]}")
        else:
            terms.append(name)
    if unshared_names := [name for item in objects for name in item.random_effect_names[len(names) :]]:
        notes.append(f"the random effects {format_items(unshared_names)} were left out: only some objects have them.")
    if not terms:
        return study, notes
    notes.append(
        f"random in [model] has {format_items(terms)}. NBDA ignores random effects in TADA, and approximates them "
        "differently in OADA, so its estimates will differ."
    )
    return study.with_model(study.model_settings | {"random": terms}), notes
