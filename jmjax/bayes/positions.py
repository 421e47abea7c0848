"""The scale on which chains move, where a named prior puts nothing in their way.

A *position* is theta, but for the parameters whose prior would make paths diverge:

- Near a bound of its prior, a parameter's *value* is moved, as a logit or a log. So it is under a
  tight prior, which would hold theta to a thin, curved sheet.
- Any prior on a square gives its *root* no density at 0, so near 0 that is moved as a log.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.bayes.distributions import support_between
from jmjax.bayes.named import Named, in_batches, solve
from jmjax.bayes.peaks import Peak, Surface
from jmjax.bayes.priors import ordinary_theta
from jmjax.bayes.roots import Root, roots_of
from jmjax.engine.compiling import compiled
from jmjax.models.mixture import Mixture
from jmjax.models.parameter_map import ModelMap

if TYPE_CHECKING:
    from numpyro.distributions.transforms import Transform

Kind = Literal["value", "root"]

WITHIN_REACH = 6.0  # posterior standard deviations
TIGHT = 5.0  # how many times narrower than the likelihood a tight prior leaves the posterior


class Mapped(NamedTuple):
    """The theta of a position, and the log of that map's Jacobian."""

    theta: jax.Array
    log_jacobian: jax.Array | float


class _Located(NamedTuple):
    """The position of a theta, and that map's Jacobian."""

    position: np.ndarray
    jacobian: np.ndarray


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Positions:
    """The map between positions and theta. Its arrays list the values first, and then the roots."""

    values: Named
    root_rows: np.ndarray
    root_offsets: np.ndarray
    coordinates: np.ndarray
    transforms: list["Transform"]  # from the whole line to each one's range
    anchor: np.ndarray  # a theta from which to solve

    @classmethod
    def of(
        cls, mixture: Mixture, named: Named, kinds: Mapping[str, Kind], anchor: np.ndarray
    ) -> "Positions":
        """The scale on which parameters are moved as `kinds` says."""
        from numpyro.distributions import biject_to

        own_kinds = np.array([kinds.get(mixture.naming.names[row], "") for row in named.rows], str)
        values = named.take(own_kinds == "value")
        root_coordinates = named.coordinates[own_kinds == "root"]
        roots = [_own_roots(mixture)[own] for own in root_coordinates]
        supports = list(map(support_between, values.low, values.high))
        supports += [support_between(0.0, np.inf)] * len(roots)
        return cls(
            values=values,
            root_rows=np.reshape([root.row for root in roots], (-1, len(anchor))),
            root_offsets=np.array([root.offset for root in roots]),
            coordinates=np.r_[values.coordinates, root_coordinates],
            transforms=[biject_to(support) for support in supports],
            anchor=anchor,
        )

    def mapped(self, parameter_map: ModelMap, position: jax.Array) -> Mapped:
        """The theta of a position. It can be traced."""
        if not self.transforms:
            return Mapped(position, 0.0)
        own = self.coordinates
        targets = []
        log_jacobian = 0.0
        for transform, free in zip(self.transforms, position[own], strict=True):
            targets.append(transform(free))
            log_jacobian += transform.log_abs_det_jacobian(free, targets[-1])

        def gaps(entries: jax.Array) -> jax.Array:
            theta = position.at[own].set(entries)
            roots = self.root_offsets + self.root_rows @ theta
            return jnp.r_[self.values.straight(parameter_map, theta), roots] - jnp.stack(targets)

        entries = jax.lax.custom_root(gaps, self.anchor[own], solve, _solve_linear)
        log_jacobian -= jnp.linalg.slogdet(jax.jacfwd(gaps)(entries)).logabsdet
        return Mapped(position.at[own].set(entries), log_jacobian)

    def theta_draws(self, mixture: Mixture, positions: np.ndarray) -> np.ndarray:
        """The theta of each of ``[..., position]``."""
        if not self.transforms:
            return positions
        flat = positions.reshape(-1, positions.shape[-1])
        theta = in_batches(lambda batch: _thetas(mixture.parameter_map, self, batch), flat)
        return theta.reshape(positions.shape)

    def position_of(self, mixture: Mixture, theta: np.ndarray) -> np.ndarray:
        """The inverse of `mapped`."""
        return self._located(mixture, theta).position

    def covariance_at(self, mixture: Mixture, peak: Peak) -> np.ndarray:
        """The covariance of positions, by the normal approximation at a peak."""
        root = self._located(mixture, peak.theta).jacobian @ peak.root
        return root @ root.T

    def _located(self, mixture: Mixture, theta: np.ndarray) -> _Located:
        signs = np.ones(len(theta))
        for own in self.coordinates[len(self.values) :]:
            root = _own_roots(mixture)[own]
            signs[root.coordinates] = np.sign(root.offset + root.row @ theta)
            theta = root.positive(theta)
        values = self.values.linearised(mixture, theta)
        targets = np.r_[values.straight, self.root_offsets + self.root_rows @ theta]
        gradients = np.vstack([values.jacobian, self.root_rows])

        position = theta.copy()
        jacobian = np.eye(len(theta))
        for k, own in enumerate(self.coordinates):
            position[own] = self.transforms[k].inv(targets[k])
            jacobian[own] = gradients[k] / jax.grad(self.transforms[k])(position[own])
        return _Located(position, jacobian * signs)


def kinds_for(surface: Surface, peaks: Sequence[Peak]) -> dict[str, Kind]:
    """The named parameters that chains around these peaks could not move as entries of theta."""
    kinds: dict[str, Kind] = {}
    for peak in reversed(peaks):  # so that the first has the last word
        kinds |= _kinds_at(surface, peak)
    return kinds


def _kinds_at(surface: Surface, peak: Peak) -> dict[str, Kind]:
    mixture = surface.mixture
    named = surface.prior.named
    straight, jacobian = named.linearised(mixture, peak.theta)
    sds = np.linalg.norm(jacobian @ peak.root, axis=1)
    low = np.where(named.is_nonnegative & (named.low == 0), -np.inf, named.low)
    sds_to_bound = np.minimum(straight - low, named.high - straight) / sds

    of_data = replace(peak, at=surface.likelihood.derivatives(peak.theta))
    is_tight = TIGHT * sds < np.linalg.norm(jacobian @ of_data.root, axis=1)
    elsewhere = named.linearised(mixture, ordinary_theta(mixture)).jacobian
    is_curved = ~np.isclose(jacobian, elsewhere).all(axis=1)

    roots = _own_roots(mixture)
    has_covariances = any(name.startswith("random.cov") for name in mixture.naming.names)
    kinds: dict[str, Kind] = {}
    for k, row in enumerate(named.rows):
        name = mixture.naming.names[row]
        sds_to_zero = np.inf
        if named.is_nonnegative[k] and (root := roots.get(named.coordinates[k])):
            sd = np.linalg.norm(root.row @ peak.root)
            sds_to_zero = abs(root.offset + root.row @ peak.theta) / sd
        is_near_bound = sds_to_bound[k] < WITHIN_REACH
        if has_covariances and name.startswith("random.var"):
            # Its value meets a wall where the matrix is singular, so clear the nearer of the two.
            is_near_bound &= sds_to_bound[k] < sds_to_zero
        if is_near_bound:
            kinds[name] = "value"
        elif sds_to_zero < WITHIN_REACH:
            kinds[name] = "root"
        elif is_tight[k] and is_curved[k]:
            kinds[name] = "value"
    return kinds


def _own_roots(mixture: Mixture) -> dict[int, Root]:
    return {root.coordinates[0]: root for root in roots_of(mixture)}


def _solve_linear(linear: Callable[[jax.Array], jax.Array], right: jax.Array) -> jax.Array:
    return jnp.linalg.solve(jax.jacfwd(linear)(jnp.zeros(len(right))), right)


@compiled
def _thetas(parameter_map: ModelMap, positions: Positions, draws: np.ndarray) -> jax.Array:
    return jax.lax.map(lambda position: positions.mapped(parameter_map, position).theta, draws)
