"""Any quantity of each row, with its interval, one block of rows at a time."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jmjax.errors import ModelError, first_few, suggestion, warn
from jmjax.models.mixture import Mixture
from jmjax.numerics import blocks, taylor
from jmjax.numerics.blocks import Rows, Tree
from jmjax.numerics.compiling import compiled, numerical
from jmjax.optimize.objective import FLAT
from jmjax.parameters import Arrays
from jmjax.results.base import Result, normal_quantile
from jmjax.results.fit import Fit
from jmjax.results.uncertainty import AT_ZERO

REAL, POSITIVE, PROBABILITY = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)
Summary = Callable[[Tree], tuple[Any, Any]]  # a block's values, and their limits or standard errors
NEGLIGIBLE = 1e-10  # a standard error that may be all rounding
LEAST_VISITS = 8  # so that most new patients share one compiled shape


@dataclass(frozen=True)
class Intervals:
    """The keywords that every prediction accepts.

    Parameters
    ----------
    intervals
        For a fit: ``"delta"``, the delta method on a scale that keeps the interval in range, or
        ``"draws"``, quantiles over parameters drawn from their normal approximation. A posterior
        always uses its own draws, and its estimate is their mean. None leaves the limits missing.
    level
        The intervals' coverage.
    draws
        How many draws to use, at most.
    seed
        For those draws.
    """

    intervals: Literal["delta", "draws"] | None = "delta"
    level: float = 0.95
    draws: int = 500
    seed: int = 0

    @property
    def tails(self) -> list[float]:
        """The quantiles at the limits."""
        return [(1 - self.level) / 2, (1 + self.level) / 2]

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Intervals":
        """Check a prediction's keywords."""
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise ModelError(f"There is no option {name!r}. {suggestion(name, known)}")
        chosen = cls(**options)
        enough = isinstance(chosen.draws, int | np.integer) and chosen.draws >= 2
        if chosen.intervals not in ("delta", "draws", None) or not enough:
            raise ModelError("intervals must be 'delta', 'draws' or None, with at least 2 draws.")
        normal_quantile(chosen.level)
        return chosen


class Quantity(NamedTuple):
    """A function ``(mixture, c, block) -> [..., row]``.

    If it is `sparse`, it is written for `taylor`, has one value a row, and is differentiated
    far faster.
    """

    function: Callable[[Mixture, Arrays, Tree], Any]
    sparse: bool = False


def mixture_of(result: Result) -> Mixture:
    """The mixture of a fit or posterior, with a warning if it should not be relied on."""
    if not isinstance(result, Result):
        raise ModelError(f"Expected a Fit or a Posterior, not {type(result).__name__}.")
    if not result.converged:
        warn("These predictions come from a fit that did not converge.", stacklevel=3)
    return result.mixture


@numerical
def evaluate(
    result: Any,
    quantity: Quantity,
    rows: Rows,
    options: dict[str, Any],
    bounds: tuple[Any, Any] = REAL,
    by_visit: bool = False,
) -> np.ndarray:
    """``[estimate, lower, upper]`` by ``[value, row]``.

    With `by_visit`, the quantity is ``[value, visit, row]`` and the result ``[3, value, visit]``.
    """
    chosen, mixture = Intervals.of(options), jax.device_put(result.mixture)
    # A fit that did not converge has no covariance, which the delta method passes on as NaN.
    method = chosen.intervals if result.converged else chosen.intervals and "delta"
    summarise: Callable[..., Summary]
    if not isinstance(result, Fit):
        summarise = _over_posterior
    else:
        summarise = {"delta": _by_delta, "draws": _over_normal_draws, None: _at_estimate}[method]
    table = _by_blocks(summarise(result, mixture, quantity, chosen), rows, mixture.slots, by_visit)
    table[0] = table[0].clip(*bounds)
    if summarise is _by_delta:
        table[1:] = limits_within(table[0], normal_quantile(chosen.level) * table[1], *bounds)
    if isinstance(result, Fit) and result.converged and chosen.intervals:
        _allow_for_the_unidentified(table, result, quantity, rows, chosen.level, by_visit)
    return table.clip(*bounds)


def _allow_for_the_unidentified(
    table: np.ndarray, fit: Fit, quantity: Quantity, rows: Rows, level: float, by_visit: bool
) -> None:
    """Widen or blank the limits, in place, where the curvature at the maximum is no guide."""
    mixture = jax.device_put(fit.mixture)

    def value_and_se(theta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        summary = functools.partial(_delta, quantity, mixture, theta, covariance)
        return _by_blocks(summary, rows, mixture.slots, by_visit)[:2]

    # A slope of 0 proves nothing: a hazard that has run off to 0 moves no risk until it is back.
    lowest = highest = table[0]
    for theta in fit.unseen_by_curvature(level):
        value, _ = value_and_se(theta, fit.theta_covariance)
        lowest, highest = np.fmin(lowest, value), np.fmax(highest, value)
    table[1], table[2] = np.minimum(table[1], lowest), np.maximum(table[2], highest)
    # At a value that is 0 but for rounding, a limit on the log scale is no limit at all.
    is_nil = (table[1] >= 0) & (table[0] < AT_ZERO**2 * highest)
    table[2, is_nil] = highest[is_nil]
    if not fit.flat_directions.size:
        return
    _, firm_se = value_and_se(fit.theta, fit.theta_covariance)
    value, flat_se = value_and_se(fit.theta, fit.flat_directions @ fit.flat_directions.T / FLAT)
    unidentified = flat_se > np.maximum(firm_se, NEGLIGIBLE * np.maximum(1, np.abs(value)))
    table[1:, unidentified] = np.nan
    if unidentified.any():
        names = first_few(fit.unidentified) or "a mix of the parameters"
        warn(f"Some limits are blank, since the data do not identify {names}.", stacklevel=5)


def _at_estimate(fit: Any, mixture: Mixture, quantity: Quantity, chosen: Intervals) -> Summary:
    return lambda block: (_at_draws(quantity, mixture, fit.theta[None], block), np.nan)


def _by_delta(fit: Any, mixture: Mixture, quantity: Quantity, chosen: Intervals) -> Summary:
    return functools.partial(_delta, quantity, mixture, fit.theta, fit.theta_covariance)


def _over_normal_draws(
    fit: Any, mixture: Mixture, quantity: Quantity, chosen: Intervals
) -> Summary:
    draws = np.vstack([fit.theta, parameter_draws(fit, chosen)])

    def summary(block: Tree) -> tuple[Any, Any]:
        values = np.asarray(_at_draws(quantity, mixture, draws, block))
        return values[0], _limits_of_draws(values[1:], chosen)

    return summary


def _over_posterior(
    posterior: Any, mixture: Mixture, quantity: Quantity, chosen: Intervals
) -> Summary:
    draws = parameter_draws(posterior, chosen)

    def summary(block: Tree) -> tuple[Any, Any]:
        values = np.asarray(_at_draws(quantity, mixture, draws, block))
        limits = _limits_of_draws(values, chosen)
        known = ~np.isnan(values)
        mean = np.where(known, values, 0).sum(0) / known.sum(0).clip(1)
        mean = np.where(np.isnan(limits).all(0), np.nan, mean)
        return mean, limits if chosen.intervals else np.nan

    return summary


@np.errstate(invalid="ignore")  # between an infinite draw and a finite one
def _limits_of_draws(values: np.ndarray, chosen: Intervals) -> np.ndarray:
    """Quantiles over the first axis. A draw that could not be computed may lie in either tail."""
    failed = np.isnan(values)
    lower = np.quantile(np.where(failed, -np.inf, values), chosen.tails[0], axis=0)
    upper = np.quantile(np.where(failed, np.inf, values), chosen.tails[1], axis=0)
    limits = np.stack([lower, upper])
    return np.where(np.isinf(limits) & failed.any(0), np.nan, limits)


def _by_blocks(summary: Summary, rows: Rows, slots: int, by_visit: bool) -> np.ndarray:
    """Each block's summary, put back in the order of the rows or of their visits."""
    found, order = [], []
    for bucket in blocks.cut(rows, slots, LEAST_VISITS):
        dispatched = list(map(summary, bucket.each()))  # all of them, before waiting for any
        for places, (value, spread) in zip(bucket.subjects, dispatched, strict=True):
            value, kept = np.asarray(value), places >= 0
            both = np.stack([value, *np.broadcast_to(spread, (2, *value.shape))])
            if by_visit:
                offsets = np.arange(value.shape[-2])[:, None]
                kept, places = kept & (offsets < rows.count[places]), rows.first[places] + offsets
            found.append(both.reshape(3, -1, *kept.shape)[:, :, kept])
            order.append(places[kept])
    return np.concatenate(found, axis=2)[:, :, np.argsort(np.concatenate(order))]


def tidy(table: pd.DataFrame, name: str, values: np.ndarray, **labels: list[Any]) -> pd.DataFrame:
    """Add `evaluate`'s result to the rows' table; one keyword may label a row's several values."""
    for column, names in labels.items():
        table = table.iloc[np.repeat(np.arange(len(table)), len(names))]
        table = table.assign(**{column: list(names) * (len(table) // len(names))})
    estimate, lower, upper = values.transpose(0, 2, 1).reshape(3, -1)
    return table.reset_index(drop=True).assign(**{name: estimate}, lower=lower, upper=upper)


def stacked(tables: dict[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """One table under another, with their names in a first column."""
    return pd.concat(tables, names=[column]).reset_index(0).reset_index(drop=True)


def parameter_draws(result: Any, chosen: Intervals) -> np.ndarray:
    """Values of theta, from a posterior or from a fit's normal approximation."""
    if not isinstance(result, Fit):
        return result.thinned(chosen.draws)
    root = result.covariance_root
    normal = np.random.default_rng(chosen.seed).normal(size=(chosen.draws, root.shape[1]))
    return result.theta + normal @ root.T


def limits_within(value: np.ndarray, margin: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Symmetric limits on the logit, log or plain scale, as the bounds require."""
    margins = np.stack([-margin, margin])
    with np.errstate(all="ignore"):
        above, below = value - low, high - value
        odds = above / below * np.exp(margins * (high - low) / (above * below))
        between = low + (high - low) / (1 + 1 / odds)
        beyond = low + above * np.exp(margins / above)
    limits = np.where(np.isinf(low), value + margins, np.where(np.isinf(high), beyond, between))
    lower, upper = np.where((above == 0) | (below == 0), value + 0 * margins, limits)
    return np.stack([np.minimum(lower, value), np.maximum(upper, value)])  # despite rounding


def _coefficients(mixture: Mixture, theta: jax.Array) -> Arrays:
    params = mixture.space.values(theta)
    return mixture.coefficients(params) | {
        "convention": jnp.array(mixture.convention(params))[:, None]
    }


@functools.partial(compiled, static=(0,))
def _at_draws(quantity: Quantity, mixture: Mixture, draws: jax.Array, block: Tree) -> jax.Array:
    return jax.lax.map(
        lambda x: quantity.function(mixture, _coefficients(mixture, x), block), draws
    )


@functools.partial(compiled, static=(0,))
def _delta(
    quantity: Quantity, mixture: Mixture, theta: jax.Array, covariance: jax.Array, block: Tree
) -> tuple[jax.Array, jax.Array]:
    """The value and its standard error."""
    if quantity.sparse:
        jacobian = jax.jacfwd(lambda x: taylor.flatten(_coefficients(mixture, x)))(theta)
        each = quantity.function(mixture, taylor.unknowns(_coefficients(mixture, theta)), block)
        gradients = taylor.gradients(each)
        value, slopes = each.value.ravel(), gradients.entries.T @ jacobian[gradients.index]
    else:
        value, along = jax.linearize(
            lambda x: quantity.function(mixture, _coefficients(mixture, x), block), theta
        )
        slopes = jnp.moveaxis(jax.lax.map(along, jnp.eye(len(theta))), 0, -1)
    return value, jnp.sqrt(jnp.abs((slopes @ covariance * slopes).sum(-1)))
