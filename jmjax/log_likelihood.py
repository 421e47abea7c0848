"""A model's log-likelihood on a cohort: in blocks, compiled, with exact derivatives."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.data.cohort import Cohort
from jmjax.errors import InputError
from jmjax.models.binding import Model, bind, check_cohort
from jmjax.models.mixture import Mixture
from jmjax.numerics import blocks, taylor
from jmjax.numerics.blocks import Tree
from jmjax.numerics.compiling import compiled, numerical
from jmjax.numerics.small import joined
from jmjax.optimize.objective import Derivatives
from jmjax.parameters import Arrays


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
        self._buckets = blocks.cut(mixture.rows(cohort), mixture.slots)
        self._order = blocks.in_order(self._buckets)
        self._weigh(np.ones(len(cohort)) if cohort.weights is None else cohort.weights)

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
        stacked = [bucket.blocks for bucket in self._buckets]
        return _per_subject(
            self.mixture, self._checked(jnp.asarray(theta, float)), stacked, self._order
        )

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
        mixture, theta = self._traced, self._checked(np.asarray(theta, float))
        c, on_device = _coefficients(mixture, theta)
        parts = [
            _block_derivatives(self._bare, c, block, weights, order)
            for block, weights in zip(self._blocks, self._block_weights, strict=True)
        ]
        jacobian = np.asarray(on_device)
        with np.errstate(invalid="ignore", over="ignore"):  # the optimiser tests for that
            value, first, second = _add_up(parts, len(jacobian))
            if order == 1:
                return Derivatives(value, first @ jacobian)
            hessian = jacobian.T @ second @ jacobian + np.asarray(_curvature(mixture, theta, first))
            return Derivatives(value, first @ jacobian, (hessian + hessian.T) / 2)

    def values(self, theta: np.ndarray) -> np.ndarray:
        """`per_subject` in NumPy, from code that any cohort with such visits reuses."""
        return self._by_subject(_block_values, theta)

    def posterior_weights(self, theta: np.ndarray) -> np.ndarray:
        """Each component's probability given the subject's data, ``[subject, component]``."""
        return self._by_subject(_block_posterior, theta)

    @numerical
    def scores(self, theta: np.ndarray) -> np.ndarray:
        """Each subject's gradient, ``[subject, parameter]``."""
        return self._by_subject(_block_scores, theta, _coefficients(self._traced, theta)[1])

    @numerical
    def _by_subject(self, function: Any, theta: np.ndarray, *more: Array) -> np.ndarray:
        c, _ = _coefficients(self._traced, self._checked(np.asarray(theta, float)))
        rows = [function(self._bare, c, block, *more) for block in self._blocks]
        return np.concatenate([np.asarray(x) for x in rows])[self._order]

    def stacked(self) -> list[tuple[Tree, np.ndarray]]:
        """Each bucket's blocks and weights, for `total_with_gradient`."""
        padded = np.append(self.weights, 0.0)
        return [(bucket.blocks, padded[bucket.subjects]) for bucket in self._buckets]

    def with_weights(self, weights: np.ndarray) -> "Likelihood":
        """The likelihood with other subject weights, such as a resample's counts."""
        other = self._sharing_blocks()
        other._weigh(weights)
        return other

    def with_constants(self, mixture: Mixture) -> "Likelihood":
        """The likelihood of a mixture that differs in no way that touches the subjects' arrays."""
        other = self._sharing_blocks()
        other.mixture = mixture
        vars(other).pop("_traced", None)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Leave device arrays behind: another process would rebuild them in float32."""
        return {k: v for k, v in vars(self).items() if k not in ("_blocks", "_traced", "_bare")}

    def _sharing_blocks(self) -> "Likelihood":
        with jax.enable_x64(True):
            _ = self._blocks
        other = object.__new__(Likelihood)
        vars(other).update(vars(self))
        return other

    def _weigh(self, weights: np.ndarray) -> None:
        self.weights = weights
        self._block_weights = [row for _, rows in self.stacked() for row in rows]

    def _checked(self, theta: Any) -> Any:
        if theta.shape != (len(self.names),):
            raise InputError(f"theta must have shape ({len(self.names)},), not {theta.shape}.")
        return theta

    @functools.cached_property
    def _blocks(self) -> list[Tree]:
        return jax.device_put([block for bucket in self._buckets for block in bucket.each()])

    @functools.cached_property
    def _traced(self) -> Mixture:
        return jax.device_put(self.mixture)

    @functools.cached_property
    def _bare(self) -> Mixture:
        return self.mixture.bare()


def likelihood(model: Model | Any, cohort: Cohort) -> Likelihood:
    """The log-likelihood of a model on a cohort, as a pure JAX function.

    Given a fit in place of the model, it keeps that fit's frozen formulas, knots, scale of
    theta and refined quadrature, so ``f(fit.theta)`` is ``fit.loglik`` on the same cohort.
    """
    check_cohort(cohort)
    return Likelihood(model.mixture if hasattr(model, "mixture") else bind(model, cohort), cohort)


def coefficients_at(mixture: Mixture, theta: Array) -> Arrays:
    """The coefficients at theta."""
    return mixture.coefficients(mixture.space.values(theta))


def _flat_coefficients(mixture: Mixture, theta: Array) -> Array:
    return taylor.flatten(coefficients_at(mixture, theta))


def total_with_gradient(mixture: Mixture, theta: Array, stacked: list[tuple[Tree, Any]]) -> Array:
    """The total for a sampler: traceable, with the fitter's fast gradient and no Hessian."""
    c = coefficients_at(mixture, theta)
    held, flat = jax.lax.stop_gradient(c), taylor.flatten(c)
    total = jnp.zeros(())
    for bucket in stacked:
        parts = jax.lax.map(lambda pair: _in_block(mixture, held, pair[0], pair[1], 1), bucket)
        gather = np.eye(1 + len(flat))[parts.index]  # a product is faster than a scatter
        sums = parts.entries.sum(0) @ gather
        total += sums[0] + sums[1:] @ (flat - jax.lax.stop_gradient(flat))
    return total


@jax.jit
def _per_subject(mixture: Mixture, theta: Array, stacked: list[Tree], order: Array) -> Array:
    c = coefficients_at(mixture, theta)
    # Recomputing each block on the way back keeps a gradient's memory to that of one block.
    one = jax.checkpoint(lambda block: mixture.log_likelihood(c, block))
    return jnp.concatenate([jax.lax.map(one, bucket).ravel() for bucket in stacked])[order]


@jax.jit
def _named(mixture: Mixture, theta: Array, index: Array) -> Array:
    return mixture.named(theta, index)


@compiled
def _coefficients(mixture: Mixture, theta: Array) -> tuple[Arrays, Array]:
    """The coefficients, and their Jacobian."""
    return coefficients_at(mixture, theta), jax.jacfwd(_flat_coefficients, 1)(mixture, theta)


@compiled
def _curvature(mixture: Mixture, theta: Array, weights: Array) -> Array:
    """The Hessian of the coefficients' weighted sum."""
    return jax.hessian(lambda at: weights @ _flat_coefficients(mixture, at))(theta)


def _in_block(
    mixture: Mixture, c: Arrays, block: Tree, weights: Array, order: int
) -> taylor.Scattered:
    """A block's value, gradient and Hessian by the coefficients, one after another."""
    size, each = sum(x.size for x in c.values()), mixture.log_likelihood(taylor.unknowns(c), block)
    gradients = taylor.gradients(each)
    entries = [each.value[0] @ weights, gradients.entries @ weights]
    places = [np.zeros(1), 1 + gradients.index]
    if order == 2:
        hessian = taylor.hessian(each, weights, size)
        entries, places = [*entries, hessian.entries], [*places, 1 + size + hessian.index]
    return taylor.Scattered.of(joined(entries), np.concatenate(places))


_block_derivatives = compiled(_in_block, static=(4,))


def _add_up(parts: list[taylor.Scattered], size: int) -> tuple[float, np.ndarray, np.ndarray]:
    total = np.zeros(1 + size + size**2)
    for _, alike in itertools.groupby(parts, lambda part: part.places):
        first, *others = alike
        entries = sum((np.asarray(part.entries) for part in others), np.asarray(first.entries))
        total += np.bincount(first.index, entries, len(total))
    return total[0], total[1 : 1 + size], total[1 + size :].reshape(size, size)


@compiled
def _block_values(mixture: Mixture, c: Arrays, block: Tree) -> Array:
    return mixture.log_likelihood(c, block).ravel()


@compiled
def _block_posterior(mixture: Mixture, c: Arrays, block: Tree) -> Array:
    return jax.nn.softmax(mixture.given_data(c, block).log_weight[0].T)


@compiled
def _block_scores(mixture: Mixture, c: Arrays, block: Tree, jacobian: Array) -> Array:
    gradients = taylor.gradients(mixture.log_likelihood(taylor.unknowns(c), block))
    return gradients.entries.T @ jacobian[gradients.index]
