"""The reference likelihood under a transmission rule, with each rule written as in the manual."""

import math

from tests.support.reference_likelihood import ReferenceDiffusion, ReferenceLikelihood

RULE_PARAMETERS = {
    "proportional": [],
    "frequency": ["transmission:f"],
    "sigmoid": ["transmission:k"],
    "threshold": ["transmission:location"],
}


def evaluate_rule(rule, values, informed, uninformed):
    if informed == 0:
        return 0.0
    if rule == "threshold":
        sharpness = values.get("transmission:sharpness", 3)
        step = 1 / (1 + math.exp(-sharpness * (informed - values["transmission:location"])))
        return step * (1 - math.exp(-sharpness * informed))
    if uninformed == 0:
        return 1.0
    if rule == "sigmoid":
        c = (1 + values["transmission:k"]) / (1 - values["transmission:k"])
        return 1 / 2 + (informed - uninformed) / (4 * c * min(informed, uninformed) + 2 * abs(informed - uninformed))
    f = values.get("transmission:f", 1)
    return informed**f / (informed**f + uninformed**f)


def draw_rule_parameters(rng, rule):
    values = {"transmission:f": rng.lognormal(), "transmission:k": rng.uniform(-1, 1)}
    values["transmission:location"] = rng.uniform(0, 2)
    return {name: float(values[name]) for name in RULE_PARAMETERS[rule]}


class _RuleDiffusion(ReferenceDiffusion):
    """A diffusion whose exposures pass through `rule`, a function of the two sums."""

    rule = None

    def compute_exposure(self, term, receiver, time, informed):
        uninformed = [
            other
            for other in self.ids
            if other != receiver
            and self.is_present(other, time)
            and not (other in informed and self.transmits_after[other] < time)
        ]
        total = 0
        for network in term.split("|"):
            uninformed_sum = sum(self.get_edge_weight(network, receiver, other, time) for other in uninformed)
            total += self.rule(super().compute_exposure(network, receiver, time, informed), uninformed_sum)
        return total


class ReferenceRuleLikelihood(ReferenceLikelihood):
    """The log-likelihood of a model with a built-in `transmission` other than simple."""

    def __init__(self, diffusions, model):
        super().__init__(diffusions, model)
        self.diffusions = [_RuleDiffusion(tables) for tables in diffusions]
        self.all_names[len(self.networks) : len(self.networks)] = RULE_PARAMETERS[model["transmission"]]
        self.names = [name for name in self.all_names if name not in self.fixed]
        # The exposures depend on the parameters, so they cannot be cached.
        self._get_risk_set = self._build_risk_set

    def compute_rates(self, values, diffusion, time, informed):
        diffusion.rule = lambda *sums: evaluate_rule(self.model["transmission"], values, *sums)
        return super().compute_rates(values, diffusion, time, informed)
