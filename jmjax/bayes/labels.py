"""Which class is which. The likelihood cannot tell, but a prior that names a class can."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jmjax.bayes.distributions import are_same, is_symmetric
from jmjax.bayes.peaks import Peak, Surface
from jmjax.bayes.priors import Prior, ordinary_theta
from jmjax.models.latent_class.mixture import LatentClass

CLEARLY_BETTER = 2.0  # the gain in log-density for which the fit's order of classes is given up
SAME_VALUE = 1e-8  # the relative gap within which a relabelled value is another parameter's


class _Climbed(NamedTuple):
    """An order of a mode's classes, and the peak above the mode in that order."""

    order: np.ndarray
    peak: Peak


@dataclass(frozen=True)
class Labels:
    """The classes of a posterior. Those of one `group` have the same priors, and may be swapped."""

    surface: Surface
    group: np.ndarray

    @classmethod
    def of(cls, surface: Surface) -> "Labels":
        """Find which classes the named priors tell apart."""
        mixture = surface.mixture
        group = np.arange(mixture.n_classes)
        for first, second in itertools.combinations(range(mixture.n_classes), 2):
            assert isinstance(mixture, LatentClass)
            if _are_interchangeable(mixture, surface.prior, first, second):
                group[second] = group[first]
        return cls(surface, group)

    @property
    def are_named(self) -> bool:
        """Whether the priors tell any two classes apart."""
        return bool(self.group.any())

    def peak_near(self, mode: np.ndarray) -> Peak:
        """The peak at a mode of the likelihood, in its order of classes unless the priors object.

        Climbing in an order that the priors contradict would fit a class to another's subjects.
        """
        current = _Climbed(np.arange(len(self.group)), self.surface.climb(mode))
        tried = {self._placing(current.order)}
        while True:
            others = []
            for order in _neighbours(current.order):
                if self._placing(order) not in tried:
                    tried.add(self._placing(order))
                    peak = self.surface.climb(self._relabelled(mode, order))
                    others.append(_Climbed(order, peak))
            best = max(others, key=lambda other: other.peak.merit, default=current)
            if not best.peak.merit > current.peak.merit + CLEARLY_BETTER:
                return current.peak
            current = best

    def counterparts(self, theta: np.ndarray, mode: np.ndarray) -> np.ndarray:
        """For each class at theta, the class at the mode that has the same subjects."""
        from scipy.optimize import linear_sum_assignment

        if len(self.group) == 1:
            return np.zeros(1, int)
        shared = self._members(theta).T @ self.surface.likelihood.posterior_weights(mode)
        _, counterparts = linear_sum_assignment(shared, maximize=True)
        return counterparts

    def in_order_of(self, theta: np.ndarray, mode: np.ndarray) -> np.ndarray:
        """Theta, with the classes of each group in the order that they have at the mode."""
        counterparts = self.counterparts(theta, mode)
        order = np.empty_like(counterparts)
        order[np.argsort(self.group, kind="stable")] = np.lexsort([counterparts, self.group])
        return self._relabelled(theta, order)

    def aligned(self, draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Draws of theta, with the classes of each group matched to the reference's."""
        from scipy.optimize import linear_sum_assignment

        if not self.are_named:
            return self.surface.mixture.aligned(draws, reference)
        if len(set(self.group)) == len(self.group):
            return draws
        members = self._members(reference)
        is_allowed = self.group[:, None] == self.group

        def matched(theta: np.ndarray) -> np.ndarray:
            shared = members.T @ self.surface.likelihood.posterior_weights(theta)
            costs = np.where(is_allowed, -np.nan_to_num(shared), np.inf)
            _, order = linear_sum_assignment(costs)
            return self._relabelled(theta, order)

        return np.apply_along_axis(matched, -1, draws)

    def count_switched(self, aligned: np.ndarray, reference: np.ndarray) -> int:
        """In how many draws classes have changed places that the priors tell apart."""
        if not self.are_named:
            return 0
        freely = self.surface.mixture.aligned(aligned, reference)
        return int((freely != aligned).any(axis=-1).sum())

    def _members(self, theta: np.ndarray) -> np.ndarray:
        likelihood = self.surface.likelihood
        return likelihood.posterior_weights(theta) * likelihood.weights[:, None]

    def _placing(self, order: np.ndarray) -> tuple[int, ...]:
        """The group into which an order puts each class, which is all that the priors see of it."""
        return tuple(self.group[np.argsort(order)])

    def _relabelled(self, theta: np.ndarray, order: np.ndarray) -> np.ndarray:
        mixture = self.surface.mixture
        return mixture.relabelled(theta, order) if isinstance(mixture, LatentClass) else theta


def _neighbours(order: np.ndarray) -> Iterator[np.ndarray]:
    """The orders in which two or three classes change places."""
    for size in (2, 3):
        for places in itertools.permutations(range(len(order)), size):
            other = order.copy()
            other[list(places)] = order[np.roll(places, 1)]
            yield other


def _are_interchangeable(mixture: LatentClass, prior: Prior, first: int, second: int) -> bool:
    """Whether swapping two classes leaves the named priors as they are.

    Names would not tell: a contrast also speaks of the last class, as a shared baseline may.
    """
    if not prior.distributions:
        return True
    order = np.arange(mixture.n_classes)
    order[[first, second]] = second, first
    theta = ordinary_theta(mixture)
    before = mixture.describe(theta).values[prior.named.rows]
    after = mixture.describe(mixture.relabelled(theta, order)).values[prior.named.rows]
    for own, value in zip(prior.distributions, after, strict=True):
        is_match = np.isclose(before, value, rtol=SAME_VALUE, atol=0)
        if is_symmetric(own):
            is_match |= np.isclose(before, -value, rtol=SAME_VALUE, atol=0)
        if not any(are_same(own, prior.distributions[k]) for k in np.flatnonzero(is_match)):
            return False
    return True
