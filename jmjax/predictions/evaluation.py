"""Any quantity of each row, with its interval, one block of rows at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from jmjax.engine import blocks
from jmjax.engine.blocks import Data, Rows
from jmjax.engine.contract import Structure
from jmjax.engine.quantities import Quantity, at_draws, with_standard_error
from jmjax.errors import first_few, warn
from jmjax.models.mixture import Fineness
from jmjax.models.parameter_map import ModelMap
from jmjax.numerics.arrays import Numbers
from jmjax.numerics.compiling import numerical
from jmjax.optimize.objective import FLAT
from jmjax.predictions.intervals import (
    REAL,
    Bounds,
    limits_of_draws,
    limits_within,
    parameter_draws,
)
from jmjax.predictions.options import Intervals
from jmjax.results.base import Result, normal_quantile
from jmjax.results.fit import Fit
from jmjax.results.uncertainty import AT_ZERO

NEGLIGIBLE = 1e-10  # a standard error that may be all rounding
LEAST_VISITS = 8  # so that most new patients share one compiled shape


class Estimates(NamedTuple):
    """A quantity and its limits, each ``[value, row]``: a row may have one value for each class."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class _Job:
    """One quantity of some rows."""

    quantity: Quantity
    structure: Structure
    parameter_map: ModelMap
    rows: Rows
    buckets: list[blocks.Bucket]
    by_visit: bool

    def with_standard_error(self, theta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The values, and their standard errors by the delta method."""
        model = (self.quantity, self.structure, self.parameter_map)
        return self._by_blocks(lambda block: with_standard_error(*model, theta, covariance, block))

    def over_draws(
        self, draws: np.ndarray, summarise: Callable[[np.ndarray], Sequence[np.ndarray]]
    ) -> np.ndarray:
        """Summaries of the values at several thetas, which are never all held at once."""
        model = (self.quantity, self.structure, self.parameter_map)
        return self._by_blocks(lambda block: summarise(np.asarray(at_draws(*model, draws, block))))

    def _by_blocks(self, summarise: Callable[[Data], Sequence[Numbers]]) -> np.ndarray:
        """``[summary, value, row]``, in the order of the rows or of their visits."""
        found, order = [], []
        for bucket in self.buckets:
            dispatched = list(map(summarise, bucket.each()))  # all of them, before waiting for any
            for places, summaries in zip(bucket.subjects, dispatched, strict=True):
                own, is_kept = np.stack(summaries), places >= 0
                if self.by_visit:
                    offsets = np.arange(own.shape[-2])[:, None]
                    is_kept = is_kept & (offsets < self.rows.count[places])
                    places = self.rows.first[places] + offsets
                found.append(own.reshape(len(own), -1, *is_kept.shape)[:, :, is_kept])
                order.append(places[is_kept])
        return np.concatenate(found, axis=2)[:, :, np.argsort(np.concatenate(order))]


@numerical
def evaluate(
    result: Result,
    quantity: Quantity,
    rows: Rows,
    options: Mapping[str, object],
    bounds: Bounds = REAL,
    *,
    by_visit: bool = False,
    finer: float = 0,
) -> Estimates:
    """A quantity of each row, with the limits that the `options` of `Intervals` ask for.

    With `by_visit`, the quantity is ``[value, visit, row]``, and the result has a column for each
    visit. `finer` refines the rule over a latent time.
    """
    chosen, mixture = Intervals.of(options), result.mixture
    # Forecasts and new subjects reach further than the scores on which the rule was checked.
    level = min(mixture.effect_level + 1, mixture.effect_levels[-1])
    mixture = mixture.at(Fineness(mixture.refinement + finer, level))
    job = _Job(
        quantity=quantity,
        structure=mixture.structure,
        parameter_map=jax.device_put(mixture.parameter_map),
        rows=rows,
        buckets=blocks.cut(rows, mixture.slots_for_all_nodes(mixture.slots), LEAST_VISITS),
        by_visit=by_visit,
    )
    if isinstance(result, Fit):
        table = _of_fit(job, result, chosen, bounds)
    else:
        table = _of_posterior(job, parameter_draws(result, chosen), chosen)
    return Estimates(*np.clip(table, *bounds))


def _of_fit(job: _Job, fit: Fit, chosen: Intervals, bounds: Bounds) -> np.ndarray:
    if chosen.intervals is None:
        return job.over_draws(fit.theta[None], lambda values: _with_no_limits(values[0]))
    if chosen.intervals == "draws" and fit.converged:
        draws = np.vstack([fit.theta, parameter_draws(fit, chosen)])
        table = job.over_draws(draws, lambda x: [x[0], *limits_of_draws(x[1:], chosen.level)])
    else:
        # A fit that did not converge has no covariance, which this passes on as NaN.
        value, se = job.with_standard_error(fit.theta, fit.theta_covariance)
        value = np.clip(value, *bounds)
        margin = normal_quantile(chosen.level) * se
        table = np.stack([value, *limits_within(value, margin, *bounds)])
    if fit.converged:
        _reach_what_the_data_allow(table, job, fit, chosen.level)
        _blank_the_unidentified(table, job, fit)
    return table


def _of_posterior(job: _Job, draws: np.ndarray, chosen: Intervals) -> np.ndarray:
    def summarise(values: np.ndarray) -> list[np.ndarray]:
        limits = limits_of_draws(values, chosen.level)
        is_known = ~np.isnan(values)
        mean = np.where(is_known, values, 0).sum(0) / is_known.sum(0).clip(1)
        mean = np.where(np.isnan(limits).all(0), np.nan, mean)
        return [mean, *limits] if chosen.intervals else _with_no_limits(mean)

    return job.over_draws(draws, summarise)


def _with_no_limits(value: np.ndarray) -> list[np.ndarray]:
    return [value, np.full_like(value, np.nan), np.full_like(value, np.nan)]


def _reach_what_the_data_allow(table: np.ndarray, job: _Job, fit: Fit, level: float) -> None:
    """Widen the limits, in place, to the values at points that the curvature cannot see.

    A slope of 0 proves nothing: a hazard that has run off to 0 moves no risk until it is back.
    """
    value, lower, upper = table
    lowest = highest = value
    for theta in fit.unseen_by_curvature(level):
        there, _ = job.with_standard_error(theta, fit.theta_covariance)
        lowest, highest = np.fmin(lowest, there), np.fmax(highest, there)
    np.minimum(lower, lowest, out=lower, where=lowest < value)
    np.maximum(upper, highest, out=upper, where=highest > value)
    # At a value that is 0 but for rounding, a limit on the log scale is no limit at all.
    is_nil = (lower >= 0) & (value >= 0) & (value < AT_ZERO**2 * highest)
    upper[is_nil] = highest[is_nil]


def _blank_the_unidentified(table: np.ndarray, job: _Job, fit: Fit) -> None:
    """Blank the limits, in place, of the values that move mostly in flat directions."""
    flat = fit.flat_directions
    if not flat.size:
        return
    value, firm_se = job.with_standard_error(fit.theta, fit.theta_covariance)
    _, flat_se = job.with_standard_error(fit.theta, flat @ flat.T / FLAT)
    is_unidentified = flat_se > np.maximum(firm_se, NEGLIGIBLE * np.maximum(1, np.abs(value)))
    table[1:, is_unidentified] = np.nan
    if is_unidentified.any():
        names = first_few(fit.unidentified) or "a mix of the parameters"
        warn(f"Some limits are blank, since the data do not identify {names}.", stacklevel=6)


def tidy(
    table: pd.DataFrame, name: str, estimates: Estimates, **labels: Sequence[object]
) -> pd.DataFrame:
    """Add estimates to the rows' table; keywords label the axes of a row's several values."""
    for column, names in labels.items():
        table = table.iloc[np.repeat(np.arange(len(table)), len(names))]
        table = table.assign(**{column: list(names) * (len(table) // len(names))})
    value, lower, upper = (each.T.ravel() for each in estimates)
    return table.reset_index(drop=True).assign(**{name: value}, lower=lower, upper=upper)


def stacked(tables: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """One table under another, with their names in a first column."""
    return pd.concat(tables, names=[column]).reset_index(0).reset_index(drop=True)
