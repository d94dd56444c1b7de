"""A study whose network comes from sightings."""

import jaxnbda as nb
from tests.support.studies import make_sightings

# Some of these have few sightings, so that a cut-off excludes them.
LEARNER_IDS = [f"n{index}" for index in (21, 18, 15, 3, 12, 22, 19, 0, 16, 9, 13, 1)]


def make_sightings_study(learner_ids=LEARNER_IDS, **network_settings):
    return nb.Study(nb.Diffusion(learner_ids, {"social": {"sightings": make_sightings(), **network_settings}}))
