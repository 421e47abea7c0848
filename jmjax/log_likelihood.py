"""A model's log-likelihood on a cohort: in blocks, compiled, with exact derivatives."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax import kernels
from jmjax.data.cohort import Cohort
from jmjax.errors import InputError
from jmjax.models.binding import bind, check_cohort, check_values
from jmjax.models.mixture import Mixture
from jmjax.numerics import blocks, devices, lockstep
from jmjax.numerics.blocks import Tree
from jmjax.numerics.compiling import numerical
from jmjax.optimize.objective import Derivatives


class _Placed:
    """A mixture and its blocks on the devices, put there on first use and never pickled."""

    def __init__(self, mixture: Mixture, buckets: list[blocks.Bucket]) -> None:
        self._given, self.buckets, self.bare = mixture, buckets, mixture.bare()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Placed, (self._given, self.buckets)

    def with_constants(self, mixture: Mixture) -> "_Placed":
        other = _Placed(mixture, self.buckets)
        other.rounds = self.rounds
        return other

    @functools.cached_property
    def mixture(self) -> Mixture:
        return jax.device_put(self._given)

    @functools.cached_property
    def rounds(self) -> list[Tree]:
        return devices.placed([x for bucket in self.buckets for x in devices.dealt(bucket.blocks)])


class Likelihood:
    """The log-likelihood as a pure JAX function of the unconstrained vector ``theta``.

    ``f(theta)`` and ``f.per_subject(theta)`` work under `jax.jit`, `jax.grad`, `jax.hessian`
    and `jax.vmap`, and need float64. ``f.derivatives(theta)`` gives the gradient and Hessian
    many times faster than those do.

    Attributes
    ----------
    names : tuple of str
        The natural parameters, of which there are as many as theta has entries.
    ids : numpy.ndarray
        The subjects, in the order of `per_subject`.
    """

    def __init__(self, mixture: Mixture, cohort: Cohort) -> None:
        self.mixture, self.names, self.ids = mixture, mixture.naming.names, cohort.ids
        slots = devices.block_slots(mixture.slots, len(cohort))
        buckets = blocks.cut(mixture.rows(cohort), slots, multiple=jax.local_device_count())
        self._placed, self._order = _Placed(mixture, buckets), blocks.in_order(buckets)
        self._weigh(cohort.likelihood_weights)

    def __call__(self, theta: Any) -> Array:
        """The weighted sum of `per_subject`."""
        return self.per_subject(theta) @ self.weights

    def per_subject(self, theta: Any) -> Array:
        """Each subject's log-likelihood, before any weight."""
        if jnp.result_type(float) != np.float64:
            raise InputError(
                "The likelihood needs float64. Call jax.config.update('jax_enable_x64', True) "
                "first, or work inside `with jax.enable_x64(True):`."
            )
        stacked, theta = [x.blocks for x in self._placed.buckets], jnp.asarray(theta, float)
        return kernels.per_subject(self.mixture, self._checked(theta), stacked, self._order)

    def pack(self, params: Mapping[str, float]) -> np.ndarray:
        """The theta of natural values for all the `names`, such as ``fit.params``."""
        return self.mixture.pack(params)

    @numerical
    def unpack(self, theta: Any) -> dict[str, Array]:
        """The natural values at theta, by name. It can be traced."""
        values = _named(
            self.mixture, self._checked(jnp.asarray(theta, float)), self.mixture.naming.index
        )
        return dict(zip(self.names, jnp.unstack(values), strict=True))

    @numerical
    def derivatives(self, theta: Any, order: int = 2) -> Derivatives:
        """The value, gradient and (for order 2) Hessian, as NumPy arrays."""
        placed, request = (
            self._placed,
            (self._checked(np.asarray(theta, float)), self._round_weights),
        )
        evaluate = functools.partial(
            kernels.derivatives, placed.mixture, placed.bare, placed.rounds, order
        )
        return lockstep.batched((placed, order), evaluate, request)

    def values(self, theta: np.ndarray) -> np.ndarray:
        """`per_subject` in NumPy, from code that any cohort with such visits reuses."""
        return self._by_subject(kernels.values, theta)

    def posterior_weights(self, theta: np.ndarray) -> np.ndarray:
        """Each component's probability given the subject's data, ``[subject, component]``."""
        return self._by_subject(kernels.posterior, theta)

    def scores(self, theta: np.ndarray) -> np.ndarray:
        """Each subject's gradient, ``[subject, parameter]``."""
        return self._by_subject(kernels.scores, theta)

    def stacked(self) -> list[tuple[Tree, np.ndarray]]:
        """Each bucket's blocks and weights, for `kernels.total_with_gradient`."""
        padded = np.append(self.weights, 0.0)
        return [(bucket.blocks, padded[bucket.subjects]) for bucket in self._placed.buckets]

    def with_weights(self, weights: np.ndarray) -> "Likelihood":
        """The likelihood with other subject weights, such as a resample's counts."""
        other = copy.copy(self)
        other._weigh(weights)
        return other

    @numerical
    def with_constants(self, mixture: Mixture) -> "Likelihood":
        """The likelihood of a mixture that differs in no way that touches the subjects' arrays."""
        other = copy.copy(self)
        other.mixture, other._placed = mixture, self._placed.with_constants(mixture)
        return other

    @numerical
    def _by_subject(self, quantity: Any, theta: np.ndarray) -> np.ndarray:
        placed, theta = self._placed, self._checked(np.asarray(theta, float))
        return kernels.by_subject(quantity, placed.mixture, placed.bare, placed.rounds, theta)[
            self._order
        ]

    def _weigh(self, weights: np.ndarray) -> None:
        self.weights = weights
        self._round_weights = [x for _, rows in self.stacked() for x in devices.dealt(rows)]

    def _checked(self, theta: Any) -> Any:
        if theta.shape != (len(self.names),):
            raise InputError(f"theta must have shape ({len(self.names)},), not {theta.shape}.")
        return theta


def likelihood(model: Any, cohort: Cohort) -> Likelihood:
    """The log-likelihood of a model on a cohort, as a pure JAX function.

    Given a fit in place of the model, it keeps that fit's frozen formulas, knots, scale of
    theta and refined quadrature, so ``f(fit.theta)`` is ``fit.loglik`` on the same cohort.
    """
    check_cohort(cohort)
    if not hasattr(model, "mixture"):
        return Likelihood(bind(model, cohort), cohort)
    result = Likelihood(model.mixture, model.sample.weighted_alike(cohort))
    check_values(model.mixture, cohort)
    return result


@jax.jit
def _named(mixture: Mixture, theta: Array, index: Array) -> Array:
    return mixture.named(theta, index)
