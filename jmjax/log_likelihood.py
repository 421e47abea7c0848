"""A model's log-likelihood on a cohort: in blocks, compiled, with exact derivatives."""

import copy
import functools
from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jmjax.data.cohort import Cohort
from jmjax.engine import blocks, derivatives
from jmjax.engine.blocks import Bucket, Data
from jmjax.engine.derivatives import BySubject, Request, Stack
from jmjax.errors import InputError
from jmjax.limits import check_limit
from jmjax.models.binding import Model, bind, check_cohort, check_values
from jmjax.models.mixture import Mixture
from jmjax.models.parameter_map import ModelMap
from jmjax.models.rows import cohort_rows
from jmjax.numerics import devices, lockstep
from jmjax.numerics.compiling import numerical
from jmjax.optimize.objective import Derivatives


@runtime_checkable
class Fitted(Protocol):
    """A fit or a posterior."""

    @property
    def mixture(self) -> Mixture:
        """Its model."""

    def training_cohort(self, cohort: Cohort | None = None) -> Cohort:
        """A cohort, weighted as its own was."""


class _Placed:
    """A parameter map and blocks on the devices, put there on first use and never pickled."""

    def __init__(self, mixture: Mixture, buckets: list[Bucket]) -> None:
        self._mixture = mixture
        self.buckets = buckets

    def __reduce__(self) -> tuple[type, tuple[Mixture, list[Bucket]]]:
        return _Placed, (self._mixture, self.buckets)

    def with_constants(self, mixture: Mixture) -> "_Placed":
        other = _Placed(mixture, self.buckets)
        other.rounds = self.rounds
        return other

    @functools.cached_property
    def parameter_map(self) -> ModelMap:
        return jax.device_put(self._mixture.parameter_map)

    @functools.cached_property
    def rounds(self) -> list[Data]:
        return devices.placed([x for bucket in self.buckets for x in devices.dealt(bucket.blocks)])


class Likelihood:
    """The log-likelihood as a pure JAX function of the unconstrained vector ``theta``.

    ``f(theta)``, `per_subject` and `subject` work under `jax.jit`, `jax.grad`, `jax.hessian` and
    `jax.vmap`, and need float64. `derivatives` gives the Hessian many times faster than those do.
    `jm.likelihood` makes one.

    Attributes
    ----------
    names : tuple of str
        The natural parameters, of which there are as many as theta has entries.
    ids : numpy.ndarray
        The subjects, in the order of `per_subject` and `subjects`.
    weights : numpy.ndarray
        How much each counts in the total.
    """

    def __init__(self, mixture: Mixture, cohort: Cohort) -> None:
        self.mixture = mixture
        self.names = mixture.naming.names
        self.ids = cohort.ids
        self._cohort = cohort
        slots = devices.block_slots(mixture.slots, len(cohort))
        rows = cohort_rows(mixture, cohort)
        buckets = blocks.cut(rows, slots, multiple=jax.local_device_count())
        self._placed = _Placed(mixture, buckets)
        self._order = blocks.in_order(buckets)
        self._weigh(cohort.likelihood_weights)

    # In JAX

    def __call__(self, theta: ArrayLike) -> Array:
        """The total.

        Parameters
        ----------
        theta
            A vector with an entry for each of the `names`.

        Returns
        -------
        jax.Array
            The weighted sum of `per_subject`.
        """
        return self.per_subject(theta) @ self.weights

    def per_subject(self, theta: ArrayLike) -> Array:
        """Each subject's log-likelihood, before any weight.

        Parameters
        ----------
        theta
            A vector with an entry for each of the `names`.

        Returns
        -------
        jax.Array
            One value for each of the `ids`.
        """
        stacks = [bucket.blocks for bucket in self._traced_buckets]
        order = blocks.in_order(self._traced_buckets)
        model = (self.mixture.structure, self.mixture.parameter_map)
        return derivatives.per_subject(*model, self._traced(theta), stacks)[order]

    def subject(self, theta: ArrayLike, subject: Data) -> Array:
        """One subject's log-likelihood, before any weight.

        ``jax.vmap(f.subject, (None, 0))(theta, f.subjects)`` equals ``f.per_subject(theta)``.

        Parameters
        ----------
        theta
            A vector with an entry for each of the `names`.
        subject
            One entry, along the first axis, of each array of `subjects`.

        Returns
        -------
        jax.Array
            One number.
        """
        model = (self.mixture.structure, self.mixture.parameter_map)
        return derivatives.of_one_subject(*model, self._traced(theta), subject)

    @functools.cached_property
    @numerical
    def subjects(self) -> Data:
        """A pytree of arrays with the subjects on the first axis, from which to take minibatches.

        Each subject is padded to the largest number of scores that any has.
        """
        rows = cohort_rows(self.mixture, self._cohort)
        n_places = len(rows.count) * int(rows.count.max())
        check_limit("places for visits", n_places, "Use per_subject, which pads far less.")
        with jax.ensure_compile_time_eval():  # it may be first used under the user's jit
            return jax.tree.map(jnp.asarray, blocks.one_each(rows))

    @numerical
    def unpack(self, theta: ArrayLike) -> dict[str, Array]:
        """The natural parameters at theta. It can be traced.

        Parameters
        ----------
        theta
            A vector with an entry for each of the `names`.

        Returns
        -------
        dict
            Each value by name, on the scale of ``fit.params``.
        """
        values = _named(self.mixture.parameter_map, self._traced(theta))
        return dict(zip(self.names, jnp.unstack(values), strict=True))

    # In NumPy, from code that any cohort with such visits reuses

    def pack(self, params: Mapping[str, float]) -> np.ndarray:
        """The inverse of `unpack`.

        Parameters
        ----------
        params
            A value for each of the `names`, such as ``fit.params``.

        Returns
        -------
        numpy.ndarray
            Theta.
        """
        return self.mixture.pack(params)

    @numerical
    def derivatives(self, theta: ArrayLike, order: int = 2) -> Derivatives:
        """The total and its exact derivatives.

        Parameters
        ----------
        theta
            A vector with an entry for each of the `names`.
        order
            1 leaves the Hessian out.

        Returns
        -------
        Derivatives
            ``value``, ``gradient`` and ``hessian``.
        """
        placed = self._placed
        evaluate = functools.partial(
            derivatives.derivatives,
            self.mixture.structure.for_any_level(),
            placed.parameter_map,
            placed.rounds,
            order,
        )
        request = Request(self._plain(theta), self._round_weights)
        return lockstep.batched((placed, order), evaluate, request)

    def values(self, theta: ArrayLike) -> np.ndarray:
        """`per_subject`, in NumPy.

        Parameters
        ----------
        theta
            A vector with an entry for each of the `names`.

        Returns
        -------
        numpy.ndarray
            One value for each of the `ids`.
        """
        return self._by_subject(derivatives.values, theta)

    def scores(self, theta: ArrayLike) -> np.ndarray:
        """Each subject's gradient, before any weight.

        Parameters
        ----------
        theta
            A vector with an entry for each of the `names`.

        Returns
        -------
        numpy.ndarray
            ``[subject, entry of theta]``.
        """
        return self._by_subject(derivatives.scores, theta)

    def posterior_weights(self, theta: ArrayLike) -> np.ndarray:
        """The probability of each class, or each node of the change point, given a subject's data.

        Parameters
        ----------
        theta
            A vector with an entry for each of the `names`.

        Returns
        -------
        numpy.ndarray
            ``[subject, component]``.
        """
        return self._by_subject(derivatives.posterior, theta)

    # For the fitter and the sampler

    def stacked(self) -> list[Stack]:
        """Each bucket's blocks and weights, for `derivatives.total_with_gradient`.

        :meta private:
        """
        padded = np.append(self.weights, 0.0)
        return [Stack(bucket.blocks, padded[bucket.subjects]) for bucket in self._placed.buckets]

    def with_weights(self, weights: np.ndarray) -> "Likelihood":
        """The likelihood with other subject weights, such as a resample's counts.

        :meta private:
        """
        other = copy.copy(self)
        other._weigh(weights)
        return other

    @numerical
    def with_constants(self, mixture: Mixture) -> "Likelihood":
        """The likelihood of a mixture that differs in no way that touches the subjects' arrays.

        :meta private:
        """
        other = copy.copy(self)
        other.mixture = mixture
        other._placed = self._placed.with_constants(mixture)
        return other

    @numerical
    def _by_subject(self, function: BySubject, theta: ArrayLike) -> np.ndarray:
        model = (self.mixture.structure.for_any_level(), self._placed.parameter_map)
        by_place = derivatives.by_subject(function, *model, self._placed.rounds, self._plain(theta))
        return by_place[self._order]

    @functools.cached_property
    def _traced_buckets(self) -> list[Bucket]:
        slots = devices.block_slots(
            self.mixture.slots_for_all_nodes(self.mixture.traced_slots), len(self.ids)
        )
        return blocks.cut(cohort_rows(self.mixture, self._cohort), slots)

    def _weigh(self, weights: np.ndarray) -> None:
        self.weights = weights
        self._round_weights = [x for stack in self.stacked() for x in devices.dealt(stack.weights)]

    def _traced(self, theta: ArrayLike) -> Array:
        if jnp.result_type(float) != np.float64:
            raise InputError(
                "The likelihood needs float64. Call jax.config.update('jax_enable_x64', True) "
                "first, or work inside `with jax.enable_x64(True):`."
            )
        self._check_shape(np.shape(theta))
        return jnp.asarray(theta, float)

    def _plain(self, theta: ArrayLike) -> np.ndarray:
        self._check_shape(np.shape(theta))
        return np.asarray(theta, float)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != (len(self.names),):
            raise InputError(f"theta must have shape ({len(self.names)},), not {shape}.")


def likelihood(model: Model | Fitted, cohort: Cohort) -> Likelihood:
    """The log-likelihood of a model on a cohort, as a pure JAX function.

    Parameters
    ----------
    model
        A model, or a fit. A fit keeps its frozen formulas, knots, scale of theta and refined
        quadrature, so ``f(fit.theta)`` is ``fit.loglik`` on the same cohort.
    cohort
        The subjects.

    Returns
    -------
    Likelihood
    """
    check_cohort(cohort)
    if not isinstance(model, Fitted):
        return Likelihood(bind(model, cohort), cohort)
    result = Likelihood(model.mixture, model.training_cohort(cohort))
    check_values(model.mixture, cohort)
    return result


@jax.jit
def _named(parameter_map: ModelMap, theta: Array) -> Array:
    return parameter_map.named(theta)
