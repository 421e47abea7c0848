"""The scale on which chains move, where no prior's bound stands in their way."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.bayes.named import Named, in_batches
from jmjax.models.mixture import Mixture
from jmjax.numerics.compiling import compiled

WITHIN_REACH = 6.0  # posterior standard deviations


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Unbounded:
    """A *position* is theta, but with a logit or a log for each parameter that is near a bound.

    A path that ran into the bound would end there as a divergence.
    """

    named: Named
    transforms: list[Any]  # NumPyro's, from the whole line to each parameter's range
    anchor: Any  # a theta from which to solve

    @classmethod
    def of(cls, named: Named, anchor: np.ndarray) -> "Unbounded":
        """The scale on which these parameters have no bounds."""
        from numpyro.distributions import biject_to, constraints

        ranges = []
        for low, high in zip(named.low, named.high, strict=True):
            if np.isinf(high):
                ranges.append(constraints.greater_than(low))
            elif np.isinf(low):
                ranges.append(constraints.less_than(high))
            else:
                ranges.append(constraints.interval(low, high))
        return cls(named, [biject_to(own) for own in ranges], anchor)

    def theta(self, mixture: Mixture, position: jax.Array) -> tuple[jax.Array, Any]:
        """The theta of a position, and the log of that map's Jacobian. It can be traced."""
        named = self.named
        if not len(named):
            return position, 0.0
        straight = []
        log_jacobian = 0.0
        for transform, free in zip(self.transforms, position[named.coordinates], strict=True):
            straight.append(transform(free))
            log_jacobian += transform.log_abs_det_jacobian(free, straight[-1])
        targets = jnp.stack(straight)

        held = jax.lax.stop_gradient
        directions = named.own_directions(len(position))
        start = position.at[named.coordinates].set(self.anchor[named.coordinates])
        root = named.solve(mixture, held(start), held(targets), directions)
        # One more Newton step leaves the root where it is, and gives it its derivative.
        theta = position.at[named.coordinates].set(root[named.coordinates])
        gaps = targets - named.straight(mixture, theta)
        theta += directions @ jnp.linalg.solve(named.slopes(mixture, root, directions), gaps)
        return theta, log_jacobian - jnp.linalg.slogdet(named.slopes(mixture, theta, directions))[1]

    def theta_draws(self, mixture: Mixture, positions: np.ndarray) -> np.ndarray:
        """The theta of each of ``[..., position]``."""
        if not len(self.named):
            return positions
        flat = positions.reshape(-1, positions.shape[-1])
        return in_batches(lambda batch: _thetas(self, mixture, batch), flat).reshape(
            positions.shape
        )

    def position(self, mixture: Mixture, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The position of a theta, and that map's Jacobian."""
        position = theta.copy()
        jacobian = np.eye(len(theta))
        straight, gradients = self.named.linearised(mixture, theta)
        for k, transform in enumerate(self.transforms):
            own = self.named.coordinates[k]
            position[own] = transform.inv(straight[k])
            jacobian[own] = gradients[k] / jax.grad(transform)(position[own])
        return position, jacobian


def is_near_a_bound(
    named: Named, mixture: Mixture, theta: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """Which parameters a chain around theta could take to a bound of their prior."""
    straight, jacobian = named.linearised(mixture, theta)
    reach = WITHIN_REACH * np.sqrt(np.diag(jacobian @ covariance @ jacobian.T))
    low = np.where(named.is_nonnegative & (named.low == 0), -np.inf, named.low)  # roots pass 0
    return (straight - reach < low) | (straight + reach > named.high)


@compiled
def _thetas(unbounded: Unbounded, mixture: Mixture, positions: jax.Array) -> jax.Array:
    return jax.lax.map(lambda position: unbounded.theta(mixture, position)[0], positions)
