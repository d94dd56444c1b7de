"""The reference likelihood with random intercepts, whose Laplace approximation uses finite differences."""

import functools
import itertools

import numpy as np

import jaxnbda as nb
from tests.support.reference_likelihood import ReferenceLikelihood
from tests.support.reference_rules import RULE_PARAMETERS, ReferenceRuleLikelihood, draw_rule_parameters
from tests.support.studies import build_study, draw_parameters, make_random_study

DIFFERENCE_STEP = 1e-3
MODE_TOLERANCE = 1e-7
SAME_HESSIAN_DISTANCE = 0.01
MAX_ITERATIONS = 100
# Parts of the messages that reject a random effect whose sd cannot be estimated.
INESTIMABLE_PHRASES = ("has one level", "the same levels")


class ReferenceLaplace:
    """The marginal log-likelihood of a model with the key `random`. Call it with a dict of parameter values."""

    def __init__(self, diffusions, model):
        is_simple = model.get("transmission", "simple") == "simple"
        self.conditional = (ReferenceLikelihood if is_simple else ReferenceRuleLikelihood)(diffusions, model)
        self._compute_base_rates = self.conditional.compute_rates
        self.terms = model["random"]
        self.names = self.conditional.names + [f"sd:{term}" for term in self.terms]
        rows = [(diffusion, row) for diffusion in self.conditional.diffusions for row in diffusion.rows]
        self.levels = sorted({level for diffusion, row in rows for level in self._list_levels(diffusion, row)})

    def __call__(self, values):
        return self.approximate_integral(values)[0]

    def approximate_integral(self, values):
        """Return the log-likelihood, and the estimate and the standard error of each of `levels`."""
        sd = np.array([values[f"sd:{term}"] for term, _ in self.levels])
        compute_loglik = self._bind_values(values)

        def compute_log_density(u):
            return compute_loglik(sd * u) - u @ u / 2

        steps = DIFFERENCE_STEP * np.eye(len(sd))
        mode = np.zeros(len(sd))
        change = np.ones(len(sd))
        for _ in range(MAX_ITERATIONS):
            if abs(change).max() > SAME_HESSIAN_DISTANCE:
                precision = -_compute_hessian(compute_log_density, mode)
            differences = [compute_log_density(mode + step) - compute_log_density(mode - step) for step in steps]
            change = np.linalg.solve(precision, differences) / (2 * DIFFERENCE_STEP)
            mode += change / max(1, abs(change).max())
            if abs(change).max() < MODE_TOLERANCE:
                break
        else:
            raise AssertionError("The search for the mode did not converge.")
        precision = -_compute_hessian(compute_log_density, mode)
        loglik = compute_log_density(mode) - np.linalg.slogdet(precision)[1] / 2
        return loglik, sd * mode, sd * np.sqrt(np.linalg.inv(precision).diagonal())

    def _bind_values(self, values):
        """Return the log-likelihood at `values` as a function of the intercepts."""

        @functools.cache
        def list_rates(diffusion, time, informed):
            rates = self._compute_base_rates(self.conditional.fixed | values, diffusion, time, informed)
            levels = [self._list_levels(diffusion, diffusion.get_row(individual, time)) for _, individual in rates]
            return list(zip(rates.items(), levels, strict=True))

        def compute_loglik(intercepts):
            by_level = dict(zip(self.levels, intercepts.tolist(), strict=True))
            self.conditional.compute_rates = lambda _, diffusion, time, informed: {
                event: rate * np.exp(sum(map(by_level.get, levels)))
                for (event, rate), levels in list_rates(diffusion, time, frozenset(informed))
            }
            return self.conditional(values)

        return compute_loglik

    def _list_levels(self, diffusion, row):
        return [(term, diffusion.name if term == "diffusion" else str(row[term])) for term in self.terms]


def make_mixed_study(seed, terms, **settings):
    """Make a study of `make_random_study` in which the random effects `terms` are estimable, and parameter values."""
    for attempt in itertools.count():
        diffusions, model = make_random_study(1000 * seed + attempt, **settings)
        model |= {"random": terms}
        try:
            build_study(diffusions, model).model()
        except nb.InputError as error:
            if not any(phrase in str(error) for phrase in INESTIMABLE_PHRASES):
                raise
        else:
            break
    rng = np.random.default_rng(seed)
    values = draw_parameters(rng, ReferenceLikelihood(diffusions, model).names)
    if model.get("transmission") in RULE_PARAMETERS:
        values |= draw_rule_parameters(rng, model["transmission"])
    return diffusions, model, values | {f"sd:{term}": rng.uniform(0.3, 1.5) for term in terms}


def _compute_hessian(function, x):
    steps = DIFFERENCE_STEP * np.eye(len(x))
    centre = function(x)

    def compute_second_difference(step):
        return function(x + step) + function(x - step) - 2 * centre

    diagonal = list(map(compute_second_difference, steps))
    hessian = np.diag(diagonal)
    for i, j in itertools.combinations(range(len(x)), 2):
        hessian[i, j] = hessian[j, i] = (compute_second_difference(steps[i] + steps[j]) - diagonal[i] - diagonal[j]) / 2
    return hessian / DIFFERENCE_STEP**2
