"""How sure a fit's estimates are, where the curvature at the maximum does not say."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from jmjax.models.mixture import Mixture
from jmjax.optimize.objective import FLAT

AT_ZERO = 0.01  # a square this far below its standard error, and below its usual size, is 0
EDGE_QUANTILES = np.array([1.0, 1.96, 3.3])  # the normal quantiles at which edges are found
FARTHEST = 64.0  # in units of theta
HALVINGS = 8


@dataclass(frozen=True)
class Estimates:
    """The natural parameters, their covariance, and which of them have none, and why."""

    values: np.ndarray
    covariance: np.ndarray
    at_zero: np.ndarray
    unidentified: np.ndarray

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")  # a parameter that ran away may overflow
    def of(
        cls,
        values: np.ndarray,
        jacobian: np.ndarray,
        theta_covariance: np.ndarray,
        flat_directions: np.ndarray,
        constraints: Mapping[str, str],
        fixed: Mapping[str, float],
    ) -> "Estimates":
        """By the delta method, from theta's covariance in the directions that are not flat.

        Parameters
        ----------
        values, jacobian
            The natural parameters at the optimum, and their slopes in theta.
        theta_covariance, flat_directions, fixed
            As in `Fit`.
        constraints
            Each parameter's range, by name and in order.

        Returns
        -------
        Estimates
            With a covariance of NaN for those that are at zero or unidentified.
        """
        is_free = np.array([name not in fixed for name in constraints])
        is_square = np.array([kind == "nonnegative" for kind in constraints.values()])
        covariance = jacobian @ theta_covariance @ jacobian.T * np.outer(is_free, is_free)
        firm_variance = np.diag(covariance)
        flat_variance = ((jacobian @ flat_directions) ** 2).sum(axis=1) / FLAT
        usual_size = np.linalg.norm(jacobian, axis=1)
        yardstick = np.minimum(np.sqrt(firm_variance + flat_variance), usual_size)
        at_zero = is_free & is_square & (values <= AT_ZERO * yardstick)
        unidentified = is_free & ~at_zero & (flat_variance > firm_variance)
        if flat_directions.size:
            unidentified |= is_free & ~np.isfinite(usual_size)
        covariance[at_zero | unidentified] = np.nan
        covariance[:, at_zero | unidentified] = np.nan
        exact = [fixed.get(name, value) for name, value in zip(constraints, values, strict=True)]
        return cls(np.array(exact), covariance, at_zero, unidentified)

    def reordered(self, order: np.ndarray) -> "Estimates":
        """The same, with the parameters taken in this order."""
        return Estimates(
            values=self.values[order],
            covariance=self.covariance[np.ix_(order, order)],
            at_zero=self.at_zero[order],
            unidentified=self.unidentified[order],
        )


def root_of(covariance: np.ndarray) -> np.ndarray:
    """A square R for which ``R @ R.T`` is the covariance; 0 for a covariance of NaN."""
    variances, directions = np.linalg.eigh(np.nan_to_num(covariance))
    return directions * np.sqrt(variances.clip(0))


def flat_edges(
    loglik: Callable[[np.ndarray], float], theta: np.ndarray, flat_directions: np.ndarray
) -> np.ndarray:
    """Steps along the flat directions to where the data start to object.

    A parameter that has run off, such as the log hazard ratio of a group with no events, is
    bounded on its other side.

    Parameters
    ----------
    loglik
        The log-likelihood, as a function of theta.
    theta, flat_directions
        As in `Fit`.

    Returns
    -------
    numpy.ndarray
        ``[quantile, step, theta]``: the steps at which the log-likelihood has fallen by half the
        square of each of `EDGE_QUANTILES`.
    """
    top = loglik(theta)

    def edge(direction: np.ndarray, quantile: float) -> np.ndarray:
        def is_within(distance: float) -> bool:
            return bool(loglik(theta + distance * direction) > top - quantile**2 / 2)

        near = 0.0
        far = 1.0
        while far <= FARTHEST and is_within(far):
            near = far
            far = 2 * far
        for _ in range(HALVINGS if far <= FARTHEST else 0):
            middle = (near + far) / 2
            if is_within(middle):
                near = middle
            else:
                far = middle
        return near * direction

    both_ways = np.vstack([flat_directions.T, -flat_directions.T])
    steps = [[edge(direction, quantile) for direction in both_ways] for quantile in EDGE_QUANTILES]
    return np.reshape(steps, (len(EDGE_QUANTILES), len(both_ways), len(theta)))


def steps_at(edges: np.ndarray, quantile: float) -> np.ndarray:
    """The `flat_edges` at any quantile. Near an edge, a step grows with the quantile's log."""
    logs = np.log(EDGE_QUANTILES)
    shares = [np.interp(np.log(quantile), logs, own) for own in np.eye(len(logs))]
    return np.tensordot(shares, edges, 1)


def steps_off_zero(mixture: Mixture, theta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Steps of one standard error that lift each of the baselines' rates that is 0.

    A rate is a square, so at 0 no prediction has a slope in it, and the delta method would take
    a stretch of time without events to prove that there is no risk.
    """
    steps = []
    for name, constraint, matrix, offset in mixture.space.parts():
        if constraint != "nonnegative" or not name.endswith("/baseline"):
            continue
        for row, root in zip(matrix, offset + matrix @ theta, strict=True):
            se = np.sqrt(max(row @ covariance @ row, 0))
            if abs(root) < 2 * AT_ZERO * min(se, np.linalg.norm(row)):
                steps.append(np.copysign(1, root) * covariance @ row / se)
    return np.unique(np.reshape(steps, (-1, len(theta))), axis=0)  # classes may share a rate
