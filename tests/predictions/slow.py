"""Predictions the slow way, from the pieces in `tests.dense`, and the fits to set beside them."""

import functools
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy import special, stats

import jmjax as jm
from tests import dense
from tests.models.examples import EXAMPLES

TWO_MARKERS = "two markers, spline and step baselines"
KNOT = "semi-Markov steps, knot, diagonal covariance"
CURE = "illness-death, cure, link"
STICK = "broken stick, competing causes"
# The change point's quadrature is built for 0.01 in a whole cohort's log-likelihood.
TOLERANCE = {TWO_MARKERS: 1e-5, KNOT: 1e-5, CURE: 5e-4, STICK: 5e-4}
STEP = 0.01  # between change points, in standard deviations
ILLNESS = jm.IllnessDeath("healthy", "diagnosis", "end", "died")


@functools.cache
def fitted(name):
    example = EXAMPLES[name]
    return jm.fit(example.model, example.cohort, fixed=example.params())


def people(fit):
    """Each subject's own columns and scored visits, by id."""
    return {x["id"]: (x, rows) for x, rows, _ in dense.subjects(fit.model, fit.cohort)}


def visit(profile, time, marker):
    """A row for a visit that has no score, with the examples' columns that vary in time."""
    return profile | {"_time": time, "_marker": marker, "t": (time - 75) / 10, "first": 0}


class Part(NamedTuple):
    """A class, the cured, or many change points."""

    prior: np.ndarray
    hazards: dict
    density: Any  # of some rows
    log_tau: Any = None


class Subject:
    """Someone with these covariates and scores. Arrays are by component."""

    def __init__(self, fit, columns, rows=(), log_tau=None):
        self.model, self.params = fit.model, dict(fit.params)
        self.columns, self.rows = columns, list(rows)
        self.parts = (
            self._changepoints(log_tau) if hasattr(fit.model, "degree") else self._classes()
        )
        self.weights = self._joined(lambda x: x.prior * x.density(self.rows))

    def _classes(self):
        model, params, columns = self.model, self.params, self.columns
        others = range(model.classes - 1)
        odds = [dense.predictor(params, "membership", model.membership, columns, g) for g in others]
        return [
            Part(
                prior,
                {x: dense.hazard(params, x, y, columns, g) for x, y in model.hazards.items()},
                functools.partial(dense.class_density, model, params, g=g),
            )
            for g, prior in enumerate(special.softmax([*odds, 0])[:, None])
        ]

    def _changepoints(self, known):
        model, params, columns = self.model, self.params, self.columns

        def part(prior, log_tau):
            tau = np.array([np.inf]) if log_tau is None else np.exp(log_tau)
            density = functools.partial(dense.changepoint_density, model, params, tau=tau)
            hazards = dense.changepoint_hazards(model, params, columns, log_tau)
            return Part(prior, hazards, density, log_tau)

        if known is not None:
            return [part(np.ones(1), np.array([known]))]
        z = np.arange(-8, 8, STEP)
        mean = dense.predictor(params, "changepoint", model.changepoint, columns)
        odds = np.exp(dense.predictor(params, "cure", model.cure, columns)) if model.cure else 0
        nodes = part(STEP * stats.norm.pdf(z), mean + params["changepoint.sd"] * z)
        return [nodes, part(np.array([odds]), None)] if model.cure else [nodes]

    def _joined(self, function):
        return np.concatenate([function(part) for part in self.parts])

    def _shares(self, weights):
        return np.split(weights, np.cumsum([len(x.prior) for x in self.parts])[:-1])

    def healthy(self, time):
        return self._joined(lambda x: dense.survival(x.hazards, time))

    def leaves_at(self, time, cause):
        time = np.atleast_1d(time)
        return self._joined(lambda x: dense.survival(x.hazards, time) * x.hazards[cause].rate(time))

    def integral(self, function, low, high, weights):
        """Of ``weights @ function(time)``."""
        knots = [k for x in self.parts[0].hazards.values() for k in x.knots]
        edges = np.clip([low, high, *knots], low, high)
        return dense.integral(lambda u, w, _: weights @ function(u) @ w, edges)

    def incidence(self, low, high, cause, weights):
        return self.integral(lambda u: self.leaves_at(u, cause), low, high, weights)

    def ill(self, low, high, weights, end=None, died=0):
        """Onset between two times, or at one, and alive at the end or dying then."""
        seen = {"healthy": low, "diagnosis": high, "end": end or high, "died": died}
        return self.events(seen, ILLNESS, weights)

    def events(self, seen, outcome, weights):
        pairs = zip(self._shares(weights), self.parts, strict=True)
        return sum(dense.event_probability(w, x.hazards, seen, outcome) for w, x in pairs)

    def given_events(self, outcome):
        """The components' probabilities, given the subject's own outcome too."""
        seen, each = dict(self.columns), []
        if seen["healthy"] == seen["diagnosis"]:  # once normalised, a short interval is as good
            seen["healthy"] -= 1e-8
        with mock.patch.object(dense, "integral", _vector_integral):
            for weights, part in zip(self._shares(self.weights), self.parts, strict=True):
                each += [dense.event_probability(_Each(weights), part.hazards, seen, outcome)]
        return np.concatenate(each) / np.concatenate(each).sum()

    def risk(self, start, stop, cause="onset", well=None):
        unseen = 0 if well is None else self.ill(well, start, self.weights)
        at_risk = self.weights @ self.healthy(start)[:, 0]
        return (self.incidence(start, stop, cause, self.weights) + unseen) / (at_risk + unseen)

    def gaussian(self, targets=()):
        """The targets' latent means and variances, noise aside, and the random effects' means."""
        each = [self._conditioned(part, list(targets)) for part in self.parts]
        return [np.concatenate(x) for x in zip(*each, strict=True)]

    def _conditioned(self, part, targets):
        rows, n, params = self.rows + targets, len(self.rows), self.params
        with mock.patch.object(dense, "score_density", lambda *given: given[3:]):
            mean, design, effects, *scale = part.density(rows)
        covariance = np.array([[_covariance(params, a, b) for a in effects] for b in effects])
        covariance = covariance * np.prod(scale) ** 2
        markers = np.array([row["_marker"] for row in rows])
        own = np.array([params.get(f"marker.sd({x})", 0.0) for x in markers])
        full = design @ covariance @ design.swapaxes(1, 2) + (markers[:, None] == markers) * own**2
        inverse = np.linalg.inv(full[:, :n, :n] + np.diag([self.noise(x) ** 2 for x in self.rows]))
        solved = inverse @ (np.array([self.psi(x) for x in self.rows]) - mean[:, :n])[..., None]
        cross = full[:, n:, :n]
        variance = np.diagonal(full[:, n:, n:] - cross @ inverse @ cross.swapaxes(1, 2), 0, 1, 2)
        random = (covariance @ design[:, :n].swapaxes(1, 2) @ solved)[..., 0]
        return mean[:, n:] + (cross @ solved)[..., 0], variance, random

    def noise(self, row):
        sd = self.params.get("residual.sd", 1.0)
        return self.params.get(f"residual.sd({row['_marker']})", sd)

    def psi(self, row):
        return dense.link(self.model, self.params, row["_marker"], row[row["_marker"]])[0]

    def score(self, target):
        """The mean of the inverse link, with what falls out of range put at the range's ends."""
        mean, variance, _ = (x[:, :1] for x in self.gaussian([target]))
        link = self.model.links[target["_marker"]]
        ends = getattr(link, "knots", [getattr(link, "low", -1e6), getattr(link, "high", 1e6)])
        scores = np.linspace(ends[0], ends[-1], 4001)
        psi = dense.link(self.model, self.params, target["_marker"], scores)[0]
        z = np.linspace(-7, 7, 2801)
        latent = mean + np.sqrt(variance + self.noise(target) ** 2) * z
        return np.average(np.interp(latent, psi, scores), 1, stats.norm.pdf(z))


class _Each:
    """Weights whose product with ``[component, ...]`` is not summed."""

    def __init__(self, weights):
        self.weights = weights

    def __matmul__(self, other):
        return (self.weights * other.T).T


def _vector_integral(total, edges):
    """`dense.integral`'s rule at a fixed step, for an integrand that is an array."""
    edges, step = np.unique(edges), 1 / 16
    low, high, x = edges[:-1, None], edges[1:, None], np.arange(-4, 4 + step, step)
    left, right = (special.expit(sign * np.pi * np.sinh(x)) for sign in (1, -1))
    weights = (high - low) * step * np.pi * np.cosh(x) * left * right
    points, to_end = low + (high - low) * left, edges[-1] - high + (high - low) * right
    return total(points.ravel(), weights.ravel(), to_end.ravel())


def _covariance(params, a, b):
    if a == b:
        return params.get(f"random.var({a})", 1.0)
    return params.get(f"random.cov({a},{b})", params.get(f"random.cov({b},{a})", 0.0))
