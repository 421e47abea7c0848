"""Slow predictions for scores with edges, falling markers and serial correlation."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from tests import dense
from tests.predictions import slow


class Subject(slow.Subject):
    """Someone with these covariates and scores. Arrays are by component."""

    def __init__(self, fit, columns, rows=()):
        self.fit = fit
        params = dense.with_facts(fit.model, fit.cohort, fit.params)
        super().__init__(SimpleNamespace(model=fit.model, params=params), columns, rows)

    @classmethod
    def of(cls, fit, id, landmark=np.inf):
        columns, rows = slow.people(fit)[id]
        return cls(fit, columns, [row for row in rows if row["_time"] <= landmark])

    def shares(self):
        """The components' probabilities, given the scores and any outcome."""
        outcome = self.fit.cohort.columns.outcome
        return self.given_events(outcome) if outcome else self.weights / self.weights.sum()

    def expected(self, target, function):
        """``[component, ...]``: the mean of a function of the latent value, its error aside."""
        marker = target["_marker"]
        target = {x: y for x, y in target.items() if x != marker}
        law = self._by_kriging if self.model.serial else self._on_grid
        return np.array([function(values) @ weights for values, weights in law(target)])

    def chances(self, target, scores):
        """``[component, score]``."""
        ends = [dense.score_edges(self.model, self.params, target["_marker"], y) for y in scores]
        return self.between(target, *np.transpose(ends))

    def between(self, target, lows, highs):
        ends, sd = np.array([lows, highs])[..., None], self.noise(target)
        return self.expected(target, lambda latent: dense.between(*(ends - latent) / sd))

    def score(self, target):
        """The mean score, as its least value plus the integral of ``P(score > y)``."""
        marker, sd = target["_marker"], self.noise(target)
        given, sign = self.model.links[marker], dense.direction(self.model, marker)
        if type(given).__name__ in ("Ordinal", "Rounded"):
            levels = self.params[f"_levels({marker})"]
            return self.chances(target, levels) @ levels

        def psi(y):
            return dense.link(self.model, self.params, marker, y)[0]

        inner = getattr(given, "link", given)
        ends = getattr(inner, "knots", [getattr(inner, "low", None), getattr(inner, "high", None)])
        low, high = (getattr(given, x, None) for x in ("low", "high"))
        low, high = (ends[0] if low is None else low), (ends[-1] if high is None else high)
        if low is None and high is None:
            return (self.expected(target, lambda x: sign * x) - psi(0.0)) / (psi(1.0) - psi(0.0))
        low, high = (high - 150 if low is None else low), (low + 150 if high is None else high)
        step = (high - low) / 1500
        scores, half = np.arange(low + step / 2, high, step), getattr(given, "step", 0) / 2
        is_end = np.array([getattr(given, x, None) is not None for x in ("low", "high")])
        cuts = psi(scores.clip(*[low, high] + is_end * [half, -half]))
        at = np.arange(cuts[0] - 8 * sd, cuts[-1] + 8 * sd, sd / 5)
        mean = CubicSpline(at, low + step * special.ndtr((at[:, None] - cuts) / sd).sum(1))
        return self.expected(target, lambda x: mean((sign * x).clip(at[0], at[-1])))

    def random_effects(self):
        """``[component, effect]``: the shared ones, and then any of the markers' own."""

        def means(nodes):
            weights = nodes.weights / max(nodes.weights.sum(), 1e-300)
            own = [weights @ law @ values for values, law in nodes.own.values() if values.any()]
            return np.r_[weights @ nodes.effects, own]

        return np.array([means(nodes) for nodes, _, _ in self._grids(self.rows)])

    def _trajectories(self, rows):
        for part in self.parts:
            with mock.patch.object(dense, "score_density", lambda *given: given[3:]):
                given = part.density(rows)
            yield given

    def _grids(self, rows):
        for means, designs, *rest in self._trajectories(rows):
            grid = dense.Grid(self.model, self.params, rows, *rest)
            for mean, design in zip(means, designs, strict=True):
                yield grid.at(mean, design), mean, design

    def _on_grid(self, target):
        for nodes, mean, design in self._grids([*self.rows, target]):
            intercepts, law = nodes.own[target["_marker"]]
            values = (mean[-1] + nodes.effects @ design[-1])[:, None] + intercepts
            weights = nodes.weights[:, None] * law
            yield values.ravel(), weights.ravel() / max(weights.sum(), 1e-300)

    def _by_kriging(self, target):
        rows = [*self.rows, target]
        seen = np.array(
            [dense.direction(self.model, x["_marker"]) * self.psi(x) for x in self.rows]
        )
        noise = np.diag([self.noise(x) ** 2 for x in self.rows])
        for means, *rest in self._trajectories(rows):
            covariances = dense.latent_covariance(self.model, self.params, rows, *rest)
            for mean, full in zip(means, covariances, strict=True):
                slopes = np.linalg.solve(full[:-1, :-1] + noise, full[:-1, -1])
                variance = full[-1, -1] - slopes @ full[:-1, -1]
                z, weights = dense.normal_grid(variance / self.noise(target) ** 2)
                yield mean[-1] + slopes @ (seen - mean[:-1]) + np.sqrt(variance) * z, weights
