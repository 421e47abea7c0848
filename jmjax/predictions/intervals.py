"""Any quantity of each row, with its interval, one block of rows at a time."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jmjax.errors import FitWarning, ModelError, suggestion
from jmjax.models.mixture import Mixture
from jmjax.numerics import blocks, taylor
from jmjax.numerics.blocks import Rows, Tree
from jmjax.numerics.compiling import compiled, numerical
from jmjax.parameters import Arrays
from jmjax.results.base import Result, normal_quantile
from jmjax.results.fit import Fit

REAL, POSITIVE, PROBABILITY = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)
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

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Intervals":
        """Check a prediction's keywords."""
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise ModelError(f"There is no option {name!r}. {suggestion(name, known)}")
        chosen = cls(**options)
        if chosen.intervals not in ("delta", "draws", None) or chosen.draws < 2:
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
        warnings.warn("These predictions come from a fit that did not converge.", FitWarning, 3)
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
    delta = isinstance(result, Fit) and chosen.intervals == "delta"
    draws = (
        None
        if isinstance(result, Fit) and chosen.intervals != "draws"
        else parameter_draws(result, chosen)
    )

    def one(block: Tree) -> Any:
        if delta:
            return _delta(quantity, mixture, result.theta, result.theta_covariance, block)
        if draws is None:
            return _at_draws(quantity, mixture, result.theta[None], block), np.nan
        values = np.asarray(_at_draws(quantity, mixture, draws, block))
        tails = [(1 - chosen.level) / 2, (1 + chosen.level) / 2]
        if isinstance(result, Fit):  # a wild draw may be outside what a link can compute
            values, centre = np.where(np.isnan(values), values[0], values)[1:], values[0]
        else:
            centre = values.mean(0)
        return centre, np.quantile(values, tails, axis=0) if chosen.intervals else np.nan

    table = np.zeros((3, 0, 0))
    for bucket in blocks.cut(rows, mixture.slots, LEAST_VISITS):
        for places, (value, spread) in zip(
            bucket.subjects, list(map(one, bucket.each())), strict=True
        ):
            value = np.asarray(value)
            both = np.stack([value, *np.broadcast_to(spread, (2, *value.shape))])
            kept = places >= 0
            if by_visit:
                offsets = np.arange(value.shape[-2])[:, None]
                kept, places = kept & (offsets < rows.count[places]), rows.first[places] + offsets
            both = both.reshape(3, -1, *kept.shape)
            if not table.size:
                table = np.empty(
                    (3, both.shape[1], rows.count.sum() if by_visit else len(rows.count))
                )
            table[:, :, places[kept]] = both[:, :, kept]
    table[0] = table[0].clip(*bounds)
    if delta:
        table[1:] = _limits(table[0], normal_quantile(chosen.level) * table[1], *bounds)
    return table.clip(*bounds)


def tidy(table: pd.DataFrame, name: str, values: np.ndarray, **labels: list[Any]) -> pd.DataFrame:
    """Add `evaluate`'s result to the rows' table; one keyword may label a row's several values."""
    for column, names in labels.items():
        table = table.iloc[np.repeat(np.arange(len(table)), len(names))]
        table = table.assign(**{column: list(names) * (len(table) // len(names))})
    estimate, lower, upper = values.transpose(0, 2, 1).reshape(3, -1)
    return table.reset_index(drop=True).assign(**{name: estimate}, lower=lower, upper=upper)


def parameter_draws(result: Any, chosen: Intervals) -> np.ndarray:
    """Values of theta; for a fit, the estimate comes first."""
    if not isinstance(result, Fit):
        return result.thinned(chosen.draws)
    variances, directions = np.linalg.eigh(np.nan_to_num(result.theta_covariance))
    normal = np.random.default_rng(chosen.seed).normal(size=(chosen.draws, len(variances)))
    drawn = result.theta + normal * np.sqrt(variances.clip(0)) @ directions.T
    return np.vstack([result.theta, drawn])


def _limits(value: np.ndarray, margin: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Symmetric limits on the logit, log or plain scale, as the bounds require."""
    margins = np.stack([-margin, margin])
    with np.errstate(all="ignore"):
        above, below = value - low, high - value
        odds = above / below * np.exp(margins * (high - low) / (above * below))
        between = low + (high - low) / (1 + 1 / odds)
        beyond = low + above * np.exp(margins / above)
    limits = np.where(np.isinf(low), value + margins, np.where(np.isinf(high), beyond, between))
    return np.where((above == 0) | (below == 0), value + 0 * margins, limits)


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
