"""A model's log-likelihood on a cohort: in blocks, compiled, with exact derivatives."""

import functools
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
from jmjax.numerics.compiling import compiled, in_float64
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

    @in_float64
    def unpack(self, theta: Any) -> dict[str, Array]:
        """The natural values at theta, by name. It can be traced."""
        values = _named(
            self.mixture, self._checked(jnp.asarray(theta, float)), self.mixture.naming.index
        )
        return dict(zip(self.names, jnp.unstack(values), strict=True))

    @in_float64
    def derivatives(self, theta: Any, order: int = 2) -> Derivatives:
        """The value, gradient and (for order 2) Hessian, as NumPy arrays."""
        mixture, theta = self._traced, self._checked(np.asarray(theta, float))
        c, sums = _coefficients(mixture, theta, order)
        for block, weights in zip(self._blocks, self._block_weights, strict=True):
            sums = _add_block(self._bare, c, block, weights, sums)
        return Derivatives(*jax.device_get(_by_theta(mixture, theta, sums)))

    def values(self, theta: np.ndarray) -> np.ndarray:
        """`per_subject` in NumPy, from code that any cohort with such visits reuses."""
        return self._by_subject(_block_values, theta)

    def posterior_weights(self, theta: np.ndarray) -> np.ndarray:
        """Each component's probability given the subject's data, ``[subject, component]``."""
        return self._by_subject(_block_posterior, theta)

    @in_float64
    def _by_subject(self, function: Any, theta: np.ndarray) -> np.ndarray:
        c, _ = _coefficients(self._traced, theta, 2)
        rows = [function(self._bare, c, block) for block in self._blocks]
        return np.concatenate(jax.device_get(rows))[self._order]

    @in_float64
    def scores(self, theta: np.ndarray) -> np.ndarray:
        """Each subject's gradient, ``[subject, parameter]``."""
        rows = [_block_scores(self._traced, theta, block) for block in self._blocks]
        return np.concatenate(jax.device_get(rows))[self._order]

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
        self.weights, padded = weights, np.append(weights, 0.0)
        self._block_weights = [padded[row] for bucket in self._buckets for row in bucket.subjects]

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


@jax.jit
def _per_subject(mixture: Mixture, theta: Array, stacked: list[Tree], order: Array) -> Array:
    c = coefficients_at(mixture, theta)
    # Recomputing each block on the way back keeps a gradient's memory to that of one block.
    one = jax.checkpoint(lambda block: mixture.log_likelihood(c, block))
    return jnp.concatenate([jax.lax.map(one, bucket).ravel() for bucket in stacked])[order]


@jax.jit
def _named(mixture: Mixture, theta: Array, index: Array) -> Array:
    return mixture.named(theta, index)


@functools.partial(compiled, static=(2,))
def _coefficients(mixture: Mixture, theta: Array, order: int) -> tuple[Arrays, list[Array]]:
    """The coefficients, and empty sums of the derivatives by them."""
    c = coefficients_at(mixture, theta)
    size = sum(x.size for x in c.values())
    return c, [jnp.zeros((size,) * rank) for rank in range(order + 1)]


@compiled
def _add_block(
    mixture: Mixture, c: Arrays, block: Tree, weights: Array, sums: list[Array]
) -> list[Array]:
    size, each = len(sums[1]), mixture.log_likelihood(taylor.unknowns(c), block)
    scores = taylor.gradients(each, size)
    terms = [each.value.ravel() @ weights, scores @ weights]
    if len(sums) > 2:
        terms.append(taylor.hessian(each, weights, size))
    return [total + term for total, term in zip(sums, terms, strict=True)]


@compiled
def _by_theta(mixture: Mixture, theta: Array, sums: list[Array]) -> list[Array]:
    """The chain rule, from the coefficients to theta."""
    flat = functools.partial(_flat_coefficients, mixture)
    value, gradient, *second = sums
    jacobian = jax.jacfwd(flat)(theta)
    if not second:
        return [value, gradient @ jacobian]
    hessian = jacobian.T @ second[0] @ jacobian + jax.hessian(lambda at: gradient @ flat(at))(theta)
    return [value, gradient @ jacobian, (hessian + hessian.T) / 2]


@compiled
def _block_values(mixture: Mixture, c: Arrays, block: Tree) -> Array:
    return mixture.log_likelihood(c, block).ravel()


@compiled
def _block_posterior(mixture: Mixture, c: Arrays, block: Tree) -> Array:
    return jax.nn.softmax(mixture.given_data(c, block).log_weight[0].T)


@compiled
def _block_scores(mixture: Mixture, theta: Array, block: Tree) -> Array:
    each = mixture.log_likelihood(taylor.unknowns(coefficients_at(mixture, theta)), block)
    jacobian = jax.jacfwd(functools.partial(_flat_coefficients, mixture))(theta)
    return taylor.gradients(each, len(jacobian)).T @ jacobian
