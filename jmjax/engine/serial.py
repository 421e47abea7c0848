"""Serial correlation: a Gaussian process in time, which adds to the latent process.

Both kinds are Markov, so a Kalman filter takes it out of a subject's scores in time that is linear
in their number. What is left is a linear mixed model with independent errors.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jmjax.engine import gaussian, taylor
from jmjax.engine.gaussian import Variances
from jmjax.engine.matrices import mapped
from jmjax.engine.small import stored
from jmjax.numerics.arrays import Numbers


class Serial(NamedTuple):
    """Its parameters. Variances are multiples of `unit`, so that the filter depends on one fewer.

    Attributes
    ----------
    unit
        The first marker's error variance: ``[1, 1]``.
    variance
        Of the process, or of its change over a unit of time if it is Brownian.
    rate
        At which the correlation decays. None if it is Brownian.
    noise
        The other markers' error variances.
    """

    unit: Array
    variance: Array
    rate: Array | None
    noise: tuple[Array, ...]

    def covariance(self, first: Numbers, second: Numbers) -> Array:
        """Of the process at two times, counted from the cohort's earliest visit."""
        if self.rate is None:
            return self.variance * jnp.maximum(jnp.minimum(first, second), 0)
        return self.variance * jnp.exp(-self.rate * jnp.abs(first - second))

    def steps(self, times: Numbers, is_first: Numbers) -> tuple[Array, Array]:
        """``w = decay * previous w + N(0, innovation)``, at times in order on the first axis."""
        previous = jnp.roll(times, 1, axis=0)
        if self.rate is None:
            carried = jnp.where(is_first, 0, self.covariance(previous, times))
            return jnp.where(is_first, 0.0, 1.0), self.covariance(times, times) - carried
        decay = jnp.where(is_first, 0, jnp.exp(-self.rate * jnp.abs(times - previous)))
        return decay, self.variance * (1 - decay**2)


class Filter(NamedTuple):
    """One subject's filter: ``[visit, 1, subject]``."""

    decay: Array
    gain: Array
    variance: Array  # of each score, given those before it; 1 on padding
    scale: Array  # one over its root; 0 on padding

    @classmethod
    def of(cls, serial: Serial, times: Numbers, markers: Array) -> "Filter":
        """At some visits."""
        is_score = markers.sum(0)
        decay, innovation = serial.steps(times, jnp.arange(len(times))[:, None, None] == 0)
        others = (own * marker for own, marker in zip(serial.noise, markers[1:], strict=True))
        noise = 1 - markers[1:].sum(0) + sum(others)

        def visit(known: Array, own: tuple[Array, ...]) -> tuple[Array, Array]:
            decay, innovation, noise = own
            unknown = decay**2 * known + innovation
            return unknown * noise / (unknown + noise), unknown

        each = stored(tuple(jnp.broadcast_arrays(decay, innovation * is_score, noise)))
        _, unknown = jax.lax.scan(visit, jnp.zeros_like(is_score[0]), each)
        variance = jnp.where(is_score > 0, unknown + noise, 1)
        return stored(cls(each[0], unknown / variance, variance, is_score / jnp.sqrt(variance)))

    def whitened(self, values: Array) -> Array:
        """What is new in each of ``[visit, component, subject]`` values, of variance `unit`."""

        def visit(known: Array, own: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            decay, gain, value = own
            surprise = value - decay * known
            return decay * known + gain * surprise, surprise

        whole = values + jnp.zeros_like(self.gain)
        _, surprises = jax.lax.scan(visit, jnp.zeros_like(whole[0]), (self.decay, self.gain, whole))
        return stored(stored(surprises) * self.scale)


class Scores(NamedTuple):
    """The arguments of `gaussian.condition`, and the visits' times."""

    residuals: Array
    random: Array
    markers: Array
    variances: Variances
    times: Numbers


class Given(NamedTuple):
    """The mean and variance of something, given the scores."""

    mean: Array
    variance: Array


def log_density(serial: Serial, scores: Scores) -> Array:
    """The log-density ``[1, component, subject]``."""
    unit = scores.variances._replace(noise=serial.unit)
    numbers, layout = jax.tree.flatten(_as_numbers(serial), is_leaf=_is_number)

    def at(plain: list[Array]) -> Array:
        own = Filter.of(jax.tree.unflatten(layout, plain), scores.times, scores.markers)
        of_errors = gaussian.log_density(*_whitened(own, scores), unit)
        return of_errors - jnp.log(own.variance).sum(0, keepdims=True) / 2

    return taylor.through_each(numbers, at)


def condition(serial: Serial, scores: Scores) -> gaussian.Conditioned:
    """The random effects given the scores. Its errors are the whitened ones."""
    own = Filter.of(_as_numbers(serial), scores.times, scores.markers)
    return gaussian.condition(*_whitened(own, scores), scores.variances._replace(noise=serial.unit))


def prior_variance(serial: Serial, times: Numbers) -> Array:
    """Of the process, at ``[visit, 1, subject]`` times."""
    return serial.unit[0, 0] * _as_numbers(serial).covariance(times, times)


def at_other_visit(serial: Serial, scores: Scores, time: Numbers, design: Array) -> Given:
    """Of ``design @ u + w(time)``, for one time for each subject."""
    numbers = _as_numbers(serial)
    own = Filter.of(numbers, scores.times, scores.markers)
    fit = condition(serial, scores)
    _, random, _ = _whitened(own, scores)
    weights = own.whitened(numbers.covariance(scores.times, time))
    # Given u, w follows the errors, which themselves fall as u rises.
    net_design = (design - (random * weights).sum(1, keepdims=True))[:, 0]
    of_effects = (net_design[:, None] * fit.spread * net_design).sum((0, 1))
    explained = serial.unit[0, 0] * (weights**2).sum(0)
    mean = (design[:, 0] * fit.effects).sum(0) + (weights * fit.errors).sum(0)
    return Given(mean[None], prior_variance(serial, time) - explained + of_effects)


def errors(serial: Serial, scores: Scores) -> Given:
    """Of each score's own error (Durbin and Koopman, 2012, section 4.5)."""
    own = Filter.of(_as_numbers(serial), scores.times, scores.markers)
    fit = condition(serial, scores)
    _, random, _ = _whitened(own, scores)
    unit, noise = serial.unit[0, 0], taylor.linear(scores.variances.noise, scores.markers)

    def solved(whitened: Array) -> Array:
        """``R^-1 x`` from the whitened x, for R the covariance of the process and the errors."""
        return jax.vjp(own.whitened, jnp.zeros_like(whitened))[1](whitened)[0] / unit

    def visit(later: Array, each: Filter) -> tuple[Array, Array]:
        precision = each.scale**2
        carried = precision + (1 - each.gain) ** 2 * later
        return each.decay**2 * carried, precision + each.gain**2 * later

    _, diagonal = jax.lax.scan(visit, jnp.zeros_like(own.gain[0]), own, reverse=True)
    loadings = jax.vmap(solved)(random)
    absorbed = (loadings[:, None] * fit.spread[:, :, None] * loadings).sum((0, 1))
    return Given(noise * solved(fit.errors), noise - noise**2 * (diagonal / unit - absorbed))


def _whitened(own: Filter, scores: Scores) -> tuple[Array, Array, Array]:
    """The residuals, the design and the markers of a model with one kind of error."""
    residuals = mapped(own.whitened, scores.residuals)
    return residuals, jax.vmap(own.whitened)(scores.random), scores.markers.sum(0, keepdims=True)


def _as_numbers(serial: Serial) -> Serial:
    """All but the unit, each as ``[1, 1, 1]``."""

    def as_number(leaf: Array | taylor.Unknown) -> Array:
        return taylor.linear(leaf if isinstance(leaf, taylor.Unknown) else leaf[None])

    return jax.tree.map(as_number, serial._replace(unit=None), is_leaf=_is_number)  # type: ignore[arg-type]


def _is_number(value: object) -> bool:
    return isinstance(value, taylor.Unknown | taylor.Taylor)
