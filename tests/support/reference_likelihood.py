"""A slow reference likelihood, written from the study format. It reads raw tables and shares no code with jaxnbda.

An event is identified by (diffusion name, individual id), and the position of an acquisition is (time, tie order).
"""

import functools
import itertools
import math

import numpy as np
from scipy import optimize, special, stats

ROLES = ("asocial", "social", "multiplicative")
RELATIVE_STEP = 3e-4


def is_positive(name):
    return name.startswith(("s:", "baseline:"))


def compute_loglik_threshold(level=0.95):
    return stats.chi2.ppf(level, 1) / 2


def _get_cell(row, column, default=None):
    value = row.get(column)
    is_missing = value is None or value != value
    return default if is_missing else value


def _get_start(row):
    return _get_cell(row, "after", -math.inf)


class ReferenceDiffusion:
    """One diffusion, from the keywords of `nb.Diffusion`."""

    def __init__(self, tables):
        self.tables = tables
        self.name = tables["name"]
        self.rows = sorted(tables["individuals"].to_dict("records"), key=_get_start)
        self.ids = sorted({row["id"] for row in self.rows})
        self.presence_rows = tables["presence"].to_dict("records") if "presence" in tables else []
        self.position = dict.fromkeys(self.ids, (math.inf, 0))
        self.transmits_after = dict.fromkeys(self.ids, -math.inf)
        for row in tables["events"].to_dict("records"):
            time = _get_cell(row, "time")
            order = _get_cell(row, "order")
            self.position[row["id"]] = (time, order or 0) if time else (order or math.inf, 0)
            self.transmits_after[row["id"]] = _get_cell(row, "transmits_after", -math.inf)
        self.position |= dict.fromkeys(tables.get("demonstrators", ()), (-math.inf, 0))
        self.time = {individual: time for individual, (time, _) in self.position.items()}
        self.learners = [
            individual
            for individual, time in self.time.items()
            if math.isfinite(time) and self.can_learn(individual, time)
        ]

    @property
    def end_time(self):
        return self.tables.get("end_time") or max(self.time[learner] for learner in self.learners)

    def get_row(self, individual, time):
        return [row for row in self.rows if row["id"] == individual and _get_start(row) < time][-1]

    def is_present(self, individual, time):
        rows = [row for row in self.presence_rows if row["id"] == individual]
        return not rows or any(_get_start(row) < time <= _get_cell(row, "until", math.inf) for row in rows)

    def can_learn(self, individual, time):
        return self.is_present(individual, time) and self.get_row(individual, time).get("at_risk", True)

    def list_informed_before(self, time):
        return [individual for individual in self.ids if self.time[individual] < time]

    def get_edge_weight(self, network, receiver, sender, time):
        if network == "homogeneous":
            return 1.0
        snapshots = [snapshot for snapshot in self.tables["networks"].get(network, ()) if _get_start(snapshot) < time]
        return snapshots[-1]["file"].at[receiver, sender] if snapshots else 0.0

    def compute_exposure(self, term, receiver, time, informed):
        weight_column = self.tables.get("weights")
        return sum(
            self.get_edge_weight(network, receiver, sender, time) * self.get_row(sender, time).get(weight_column, 1)
            for network in term.split("|")
            for sender in informed
            if sender != receiver and self.is_present(sender, time) and self.transmits_after[sender] < time
        )

    def list_change_points(self):
        snapshots = list(itertools.chain.from_iterable(self.tables["networks"].values()))
        rows = self.rows + self.presence_rows + snapshots
        points = [_get_cell(row, column, 0) for row in rows for column in ("after", "until")]
        return {*points, *self.transmits_after.values(), *self.time.values()}


class ReferenceLikelihood:
    """The log-likelihood of a model, which is given as the keys of [model]. Call it with a dict of parameter values."""

    def __init__(self, diffusions, model):
        self.diffusions = [ReferenceDiffusion(tables) for tables in diffusions]
        self.model = model
        self.method = model.get("method", "oada")
        self.baseline = model.get("baseline", "constant")
        self.networks = model["networks"]
        self.fixed = model.get("fixed", {})
        self.terms = [
            (role, covariate, level)
            for role in ROLES
            for covariate in model.get(role, ())
            for level in self._list_levels(covariate)
            if role != "social" or self.networks
        ]
        self.coefficient_names = [
            f"{role}:{covariate}[{level}]" if level else f"{role}:{covariate}" for role, covariate, level in self.terms
        ]
        self.all_names = [f"s:{term}" for term in self.networks] + self.coefficient_names
        if self.method != "oada":
            self.all_names.append("baseline:scale")
            if self.baseline != "constant":
                self.all_names.append("baseline:shape")
        self.names = [name for name in self.all_names if name not in self.fixed]
        self.event_count = sum(len(diffusion.learners) for diffusion in self.diffusions)
        self._get_risk_set = functools.cache(self._build_risk_set)

    def __call__(self, values):
        return sum(loglik for loglik, _ in self._iterate_factors(values))

    def compute_rates(self, values, diffusion, time, informed):
        """Return the rate by each route, asocial first, for each potential event of the risk set."""
        events, covariates, exposures = self._get_risk_set(diffusion, time, frozenset(informed))
        coefficients = np.array([values[name] for name in self.coefficient_names])
        asocial, social, multiplicative = np.exp(covariates @ coefficients)
        s = np.array([values[f"s:{term}"] for term in self.networks])
        rates = multiplicative[:, None] * np.column_stack([asocial, social[:, None] * s * exposures])
        return dict(zip(events, rates, strict=True))

    def compute_route_probabilities(self, values):
        """Return the probability of each route, asocial first, for each event."""
        return {event: routes for _, events in self._iterate_factors(values) for event, routes in events.items()}

    def compute_shares(self, values):
        """Return the share of each s in the events that follow an informed individual, and in all events."""
        innovation_count = sum(map(self._count_innovations, self.diffusions))
        social_counts = sum(self.compute_route_probabilities(values).values())[1:]
        return social_counts / (self.event_count - innovation_count or np.nan), social_counts / self.event_count

    def build_asocial_likelihood(self):
        fixed = {name: value for name, value in self.fixed.items() if not name.startswith(("s:", "social:"))}
        tables = [diffusion.tables for diffusion in self.diffusions]
        return ReferenceLikelihood(tables, self.model | {"networks": [], "fixed": fixed})

    def maximise(self, start, compute_remaining=lambda values: {}):
        """Return the local maximum from `start`, and its values. `compute_remaining` gives those that `start` lacks."""
        is_log_scale = np.array([is_positive(name) for name in start], bool)

        def to_values(x):
            values = dict(zip(start, np.where(is_log_scale, np.exp(x), x), strict=True))
            return values | compute_remaining(values)

        def compute_cost(x):
            loglik = self(to_values(x))
            return -loglik if np.isfinite(loglik) else 1e10

        with np.errstate(all="ignore"):
            start_values = list(start.values())
            x = np.where(is_log_scale, np.log(start_values), start_values).clip(-30, 30)
            if start:
                x = optimize.minimize(compute_cost, x, method="BFGS", options={"gtol": 1e-4}).x
            return -compute_cost(x), to_values(x)

    def compute_profile(self, values, name, fixed_value):
        """Maximise from `values`, with the parameter `name` at `fixed_value`."""
        start = {other: values[other] for other in self.names if other != name}
        return self.maximise(start, lambda _: {name: fixed_value})

    def compute_covariance(self, values):
        """Invert the observed information, which is computed by central differences."""
        x = np.array([values[name] for name in self.names])
        steps = np.diag(np.where([is_positive(name) for name in self.names], x, 1) * RELATIVE_STEP)
        hessian = np.zeros_like(steps)
        for (i, a), (j, b) in itertools.combinations_with_replacement(enumerate(steps), 2):
            corners = [self(dict(zip(self.names, x + step, strict=True))) for step in (a + b, -a - b, a - b, b - a)]
            hessian[i, j] = hessian[j, i] = np.dot(corners, [1, 1, -1, -1]) / (4 * a[i] * b[j])
        return np.linalg.inv(-hessian)

    def _list_levels(self, covariate):
        """Return the levels that have a coefficient, or [None] for a numeric covariate."""
        values = {row[covariate] for diffusion in self.diffusions for row in diffusion.rows}
        if not all(isinstance(value, str) for value in values):
            return [None]
        levels = sorted(values, key=str.casefold)
        reference_level = self.model.get("reference", {}).get(covariate, levels[0])
        return [level for level in levels if level != reference_level]

    def _build_risk_set(self, diffusion, time, informed):
        """Return the potential events, their covariates by role, and their exposures."""
        at_risk = [
            individual
            for individual in diffusion.ids
            if individual not in informed and diffusion.can_learn(individual, time)
        ]
        covariates = np.zeros((len(ROLES), len(at_risk), len(self.terms)))
        exposures = np.zeros((len(at_risk), len(self.networks)))
        for index, individual in enumerate(at_risk):
            for term_index, (role, covariate, level) in enumerate(self.terms):
                value = diffusion.get_row(individual, time)[covariate]
                covariates[ROLES.index(role), index, term_index] = value == level if level else value
            exposures[index] = [diffusion.compute_exposure(term, individual, time, informed) for term in self.networks]
        return [(diffusion.name, individual) for individual in at_risk], covariates, exposures

    def _count_innovations(self, diffusion):
        positions = diffusion.position if self.method == "oada" else diffusion.time
        if self.method == "discrete":
            positions = {individual: np.ceil(time) for individual, time in positions.items()}
        count = sum(positions[learner] == min(positions.values()) for learner in diffusion.learners)
        return min(count, 1) if self.method == "oada" and self.model.get("ties") == "unordered" else count

    def _compute_cumulative_hazard(self, values, time):
        x = time / values["baseline:scale"]
        shape = values.get("baseline:shape", 1)
        if self.baseline != "gamma":
            return np.float64(x) ** shape
        lower_tail = special.gammainc(shape, x)
        return -np.log1p(-lower_tail) if lower_tail < 0.5 else -np.log(special.gammaincc(shape, x))

    def _compute_hazard(self, values, time):
        scale = values["baseline:scale"]
        shape = values.get("baseline:shape", 1)
        power = np.float64(time / scale) ** (shape - 1) / scale
        if self.baseline != "gamma":
            return shape * power
        return power * np.exp(self._compute_cumulative_hazard(values, time) - time / scale - special.gammaln(shape))

    def _integrate_rates(self, values, diffusion, start, end, informed=None):
        """Integrate the rates from `start` to `end`, with a constant set of `informed` individuals if one is given."""
        points = sorted({start, end, *(point for point in diffusion.list_change_points() if start < point < end)})
        totals = {}
        for lower, upper in itertools.pairwise(points):
            hazard = self._compute_cumulative_hazard(values, upper) - self._compute_cumulative_hazard(values, lower)
            senders = diffusion.list_informed_before(upper) if informed is None else informed
            for event, rate in self.compute_rates(values, diffusion, upper, senders).items():
                totals[event] = totals.get(event, 0) + rate * hazard
        return totals

    def _iterate_factors(self, values):
        """Yield the log of each factor of the likelihood, and the route probabilities of its events."""
        iterators = {"oada": self._iterate_oada, "tada": self._iterate_tada, "discrete": self._iterate_discrete}
        return iterators[self.method]({**self.fixed, **values})

    def _iterate_oada(self, values):
        strata = {}
        for diffusion in self.diffusions:
            strata.setdefault(diffusion.tables.get("stratum") or id(diffusion), []).append(diffusion)
        for stratum in strata.values():
            ties = {}
            for diffusion in stratum:
                for learner in diffusion.learners:
                    ties.setdefault(diffusion.position[learner], []).append((diffusion.name, learner))
            for position, tie in sorted(ties.items()):
                orders = [
                    self._evaluate_order(values, stratum, position, order) for order in itertools.permutations(tie)
                ]
                total = sum(probability for probability, _ in orders)
                mean_routes = {
                    event: sum(probability * routes[event] for probability, routes in orders) / total for event in tie
                }
                yield np.log(total), mean_routes

    def _evaluate_order(self, values, stratum, position, order):
        """Return the probability of one order of a tie, and the route probabilities of its events."""
        time, _ = position
        probability = 1.0
        routes = {}
        for event in order:
            rates = {}
            for diffusion in stratum:
                informed = [individual for individual in diffusion.ids if diffusion.position[individual] < position]
                if self.model.get("ties") == "unordered":
                    informed += [learner for name, learner in routes if name == diffusion.name]
                rates |= self.compute_rates(values, diffusion, time, informed)
            probability *= rates[event].sum() / sum(rate.sum() for other, rate in rates.items() if other not in routes)
            routes[event] = rates[event] / rates[event].sum()
        return probability, routes

    def _iterate_tada(self, values):
        for diffusion in self.diffusions:
            integrated_rates = self._integrate_rates(values, diffusion, 0, diffusion.end_time)
            yield -sum(map(sum, integrated_rates.values())), {}
            for learner in diffusion.learners:
                time = diffusion.time[learner]
                event = (diffusion.name, learner)
                rate = self.compute_rates(values, diffusion, time, diffusion.list_informed_before(time))[event]
                yield np.log(rate.sum() * self._compute_hazard(values, time)), {event: rate / rate.sum()}

    def _iterate_discrete(self, values):
        for diffusion in self.diffusions:
            for start in range(math.ceil(diffusion.end_time)):
                informed = [individual for individual in diffusion.ids if diffusion.time[individual] <= start]
                for event, rate in self._integrate_rates(values, diffusion, start, start + 1, informed).items():
                    _, individual = event
                    if individual in diffusion.learners and diffusion.time[individual] <= start + 1:
                        yield np.log(-np.expm1(-rate.sum())), {event: rate / rate.sum()}
                    else:
                        yield -rate.sum(), {}
