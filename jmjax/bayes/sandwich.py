"""Stretching a pseudo-posterior to the sandwich covariance (Williams and Savitsky, 2021).

With H and P the curvatures of the weighted log-likelihood and of the log-prior, the chains' draws
have a covariance near ``(H + P)^-1``. If the weighted scores have variance J, the error of their
mean has covariance ``(H + P)^-1 (J + P) (H + P)^-1``. That is the fit's sandwich where the data
dominate, and the prior's own where it does.
"""

from dataclasses import dataclass

import numpy as np

from jmjax.bayes.named import Named, natural_draws
from jmjax.bayes.peaks import Surface
from jmjax.bayes.roots import Root, roots_of
from jmjax.optimize.objective import FLAT

NEAR_ZERO = 2.0  # standard deviations of a root's draws
RIDGE = 2.0  # times the variance that the peak's curvature gives
SHARES = (1.0, 0.5, 0.25)  # of the stretch, tried in turn on a draw that it makes impossible


def stretched(surface: Surface, draws: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """The ``[chain, draw, theta]`` draws, with each chain stretched as its nearest peak asks."""
    roots = roots_of(surface.mixture)
    distances = []
    for peak in peaks:
        facing = _facing(roots, draws, peak)
        gaps = (facing.mean(axis=1) - peak) / (facing.std(axis=1) + FLAT)
        distances.append((gaps**2).sum(axis=1))
    nearest = np.argmin(distances, axis=0)

    result = np.empty_like(draws)
    for number in np.unique(nearest):
        own = _facing(roots, draws[nearest == number], peaks[number])
        flat = own.reshape(-1, own.shape[-1])
        moved = _stretched_at(surface, roots, flat, peaks[number])
        result[nearest == number] = moved.reshape(own.shape)
    return result


def _facing(roots: list[Root], draws: np.ndarray, peak: np.ndarray) -> np.ndarray:
    for root in roots:
        draws = root.facing(draws, peak)
    return draws


@dataclass(frozen=True)
class _Stretch:
    """A root of ``(H + P)^-1`` at a peak and, in units of that, the `sandwich` covariance."""

    root: np.ndarray
    sandwich: np.ndarray

    @classmethod
    def of(
        cls, surface: Surface, roots: list[Root], draws: np.ndarray, peak: np.ndarray
    ) -> "_Stretch":
        # At 0 a root has no score, so the data are asked at its typical size instead.
        zero = surface.prior.centre
        own = np.array([root.coordinates[0] for root in roots], int)
        is_near_zero = abs(peak - zero)[own] < NEAR_ZERO * draws[:, own].std(axis=0)
        low = own[is_near_zero]
        lifted = peak.copy()
        lifted[low] = draws[:, low].mean(axis=0)
        at = surface.likelihood.derivatives(lifted)
        # Data that press a square against 0 add a curvature which, like a prior's, does not vary.
        pressure = np.zeros_like(at.hessian)
        pressure[low, low] = (-at.gradient[low] / (lifted - zero)[low]).clip(0)

        of_data = _power(-at.hessian - pressure, 1)
        of_bounded_prior = -surface.prior_derivatives(peak, with_barrier=True).hessian
        of_prior = _power(of_bounded_prior, 1) + pressure
        root = _power(of_data + of_prior + FLAT * np.eye(len(peak)), -0.5)

        weights = surface.likelihood.weights
        scores = surface.likelihood.scores(lifted)
        weighted = weights[:, None] * (scores - np.average(scores, axis=0, weights=weights))
        stretch = _power(root @ (weighted.T @ weighted + of_prior) @ root, 0.5)

        # In no direction may the data leave us less sure than the prior alone.
        plain_prior = -surface.prior_derivatives(peak, with_barrier=False).hessian
        excess, directions = np.linalg.eigh(stretch @ root @ plain_prior @ root @ stretch)
        capped = stretch @ directions / np.sqrt(excess.clip(1))
        return cls(root, capped @ capped.T)

    def moves(self, distances: np.ndarray) -> np.ndarray:
        """How far to move draws that lie at these distances from their mean."""
        standard = np.linalg.solve(self.root, distances.T).T
        # Along a ridge the draws go far past what the peak speaks for. That part is not stretched.
        variances, directions = np.linalg.eigh(standard.T @ standard / len(standard))
        beyond = (variances / RIDGE - 1).clip(0)
        target = directions.T @ self.sandwich @ directions + np.diag(beyond)
        sizes = np.sqrt(1 + beyond)
        stretch = _power(target / np.outer(sizes, sizes), 0.5)
        shrunk = standard @ directions / sizes
        moved = (shrunk @ stretch * sizes) @ directions.T
        return moved @ self.root.T - distances


def _stretched_at(
    surface: Surface, roots: list[Root], draws: np.ndarray, peak: np.ndarray
) -> np.ndarray:
    """Draws ``[draw, theta]`` from around one peak, stretched about their mean."""
    mixture = surface.mixture
    named = surface.prior.named
    stretch = _Stretch.of(surface, roots, draws, peak)
    centre = draws.mean(axis=0)
    if not len(named):
        return draws + stretch.moves(draws - centre)

    # A tight prior holds the draws to a curved sheet in theta, which a linear stretch would leave.
    # So the named parameters are stretched on their own scale, and theta is made to agree.
    straight = named.straightened(natural_draws(mixture, draws)[:, named.rows])
    jacobian = named.linearised(mixture, peak).jacobian
    covariances = stretch.root @ stretch.root.T @ jacobian.T
    regression = covariances @ np.linalg.inv(jacobian @ covariances)
    curved_part = straight - straight.mean(axis=0) - (draws - centre) @ jacobian.T
    distances = draws - centre + curved_part @ regression.T
    moves = stretch.moves(distances)

    result = draws.copy()
    left = np.arange(len(draws))
    for share in SHARES:
        targets = _reflected(straight[left] + share * moves[left] @ jacobian.T, named)
        moved = named.moved_to(mixture, draws[left] + share * moves[left], targets, regression)
        is_possible = np.isfinite(moved).all(axis=1)
        result[left[is_possible]] = moved[is_possible]
        left = left[~is_possible]
        if not len(left):
            break
    return result


def _reflected(straight: np.ndarray, named: Named) -> np.ndarray:
    """Values that have passed a bound of their prior, mirrored back into its range."""
    width = named.high - named.low
    below = (named.low - straight).clip(0) % (2 * width)
    above = (straight - named.high).clip(0) % (2 * width)
    inwards = np.minimum(below, 2 * width - below) - np.minimum(above, 2 * width - above)
    return straight.clip(named.low, named.high) + inwards


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    """A power of a symmetric matrix, whose negative eigenvalues are taken as 0."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(0) ** exponent @ vectors.T
