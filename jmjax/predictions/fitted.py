"""How the model sees the scores: fitted values, residuals, and the links."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike

from jmjax.engine.blocks import Data, Rows, by_row, on_inner_axis
from jmjax.engine.integration import Engine
from jmjax.engine.quantities import Quantity
from jmjax.engine.residuals import Draws, residual_parts
from jmjax.errors import DataError, ModelError, suggestion
from jmjax.links import Ordinal
from jmjax.models.markers import model_scores
from jmjax.models.measurement import Measurement
from jmjax.predictions import extrapolation, inputs, new_subjects
from jmjax.predictions.curves import AVERAGED, scores_of
from jmjax.predictions.evaluation import evaluate, tidy
from jmjax.predictions.intervals import mixture_of
from jmjax.predictions.options import Intervals, Options
from jmjax.predictions.targets import Target
from jmjax.results.base import Result

GRID_POINTS = 101
USUAL_SDS = 3  # each side of the mean, for a score that has no bound there


def residuals(
    fit: Result, visits: new_subjects.Subjects | None = None, **options: Unpack[Options]
) -> pd.DataFrame:
    """Each score beside its fitted value, given all of the subject's data.

    A score that is ordinal, rounded, or at a floor or ceiling does not fix its error. Its residual
    is a draw of that error given the subject's data, by ``seed``. If the model holds, these are
    independent and standard normal.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    visits
        By default, the fitted cohort. A `Cohort` with an outcome conditions on scores and events,
        and a table of visits on the scores alone.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        ``id``, ``time``, ``marker``, ``observed``; ``fitted``, ``lower`` and ``upper``, on the raw
        scale; ``residual``, on the link's scale and in standard deviations of the error;
        ``marginal_residual``, which leaves the random effects in; and ``extrapolated``.
    """
    mixture = mixture_of(fit)
    inputs.require_markers(mixture)
    cohort, rows = new_subjects.all_data(fit, visits)
    scores = model_scores(mixture.model, cohort)
    table = pd.DataFrame(
        {
            "id": cohort.ids[scores.subject],
            "time": scores.time,
            "marker": np.array(list(mixture.model.links))[scores.marker],
            "observed": scores.value,
        }
    )
    own_visits = rows.having(asked=Target())
    fitted = scores_of(fit, AVERAGED, own_visits, scores.marker, options, by_visit=True)
    own, marginal = _residuals(fit, rows, options)
    direction = np.array(mixture.measurement.directions)[scores.marker]
    return tidy(table, "fitted", fitted).assign(
        residual=direction * own,
        marginal_residual=direction * marginal,
        extrapolated=extrapolation.unseen_subjects(fit, cohort)[scores.subject],
    )


def link(
    fit: Result,
    marker: str | None = None,
    scores: ArrayLike | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The estimated link: the latent value of each score.

    For an ordinal marker it is the threshold between each level and the next.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    marker
        By default, each in turn.
    scores
        By default, a grid over the marker's range or its usual values.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        ``marker``, ``score``, ``latent``, ``lower``, ``upper`` and ``extrapolated``.
    """
    mixture = mixture_of(fit)
    inputs.require_markers(mixture)
    measurement, names = mixture.measurement, list(mixture.model.links)
    if marker is not None and marker not in names:
        raise ModelError(f"The model has no marker {marker!r}. {suggestion(marker, names)}")
    tables = []
    for name in names if marker is None else [marker]:
        at = _link_scores(measurement, name, scores)
        features = on_inner_axis(measurement.links[name].features(measurement.facts[name], at))
        rows = Rows.without_visits(Data(None, asked=np.ones((1, 1, 1)), shared=features), n_rows=1)
        latent = evaluate(fit, Quantity(_Link(names.index(name))), rows, options)
        table = tidy(pd.DataFrame({"marker": [name]}), "latent", latent, score=list(at))
        tables.append(table.assign(extrapolated=fit.sample.seen.excludes(name, table["score"])))
    return pd.concat(tables, ignore_index=True)


def _link_scores(measurement: Measurement, name: str, given: ArrayLike | None) -> np.ndarray:
    low, high = measurement.bounds(name)
    if isinstance(measurement.links[name], Ordinal):
        levels = measurement.facts[name]["levels"]
        low, high = levels[0], levels[-2]  # the highest has no threshold above it
        given = levels[:-1] if given is None else given
    if given is not None:
        scores = inputs.times_of(given, "scores")
        if ((scores < low) | (scores > high)).any():
            raise DataError(f"The scores must be within the range of {name}, {low:g} to {high:g}.")
        return scores
    if np.isfinite([low, high]).all():
        return np.linspace(low, high, GRID_POINTS)
    facts = measurement.facts[name]
    usual = facts["centre"] + facts["spread"] * np.linspace(-USUAL_SDS, USUAL_SDS, GRID_POINTS)
    return usual[(usual > low) & (usual < high)]


def _residuals(
    fit: Result, rows: Rows, options: Mapping[str, object]
) -> tuple[np.ndarray, np.ndarray]:
    """Each score's error, and that with the random effects left in, on the latent process."""
    random = np.random.default_rng(Intervals.of(options).seed)
    if fit.mixture.needs_nodes:
        n_subjects, n_axes = len(rows.count), len(fit.mixture.seen_effects.columns)
        uniform, normal = random.random(n_subjects), random.normal(size=(n_axes, n_subjects))
        rows = rows.having(asked=Draws(by_row(uniform), by_row(normal)))
    no_limits = {**options, "intervals": None}
    own, marginal, *of_edges = evaluate(
        fit, Quantity(residual_parts), rows, no_limits, by_visit=True
    ).value
    if of_edges:
        from scipy.stats import truncnorm  # which is slow to import

        assert rows.data.visits is not None
        has_edges = rows.data.visits.is_interval > 0
        lower, upper, of_effects = np.array(of_edges)[:, has_edges]
        own[has_edges] = truncnorm.ppf(random.random(len(lower)), lower, upper)
        marginal[has_edges] = own[has_edges] + of_effects
    return own, marginal


@dataclass(frozen=True)
class _Link:
    """One marker's link, on the natural scale."""

    marker: int

    def __call__(self, engine: Engine) -> Array:
        shift, unit = engine.convention
        inside = engine.scores.transform(self.marker, engine.block.shared)
        return (inside - shift) / unit * engine.block.asked
