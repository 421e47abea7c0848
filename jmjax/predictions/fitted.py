"""How the model sees the scores: fitted values, residuals, and the links."""

from dataclasses import dataclass
from typing import Unpack

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike

from jmjax.engine.blocks import Data, Rows, on_inner_axis
from jmjax.engine.integration import Engine
from jmjax.engine.quantities import Quantity
from jmjax.errors import DataError, ModelError, suggestion
from jmjax.models.measurement import Measurement
from jmjax.predictions import extrapolation, inputs, new_subjects
from jmjax.predictions.curves import AVERAGED, Target, scores_of
from jmjax.predictions.evaluation import evaluate, tidy
from jmjax.predictions.intervals import mixture_of
from jmjax.predictions.options import Options
from jmjax.results.base import Result

GRID_POINTS = 101
USUAL_SDS = 3  # each side of the mean, for a score that has no bound there


def residuals(
    fit: Result, visits: new_subjects.Subjects | None = None, **options: Unpack[Options]
) -> pd.DataFrame:
    """Each score beside its fitted value, given all of the subject's data.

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
    scores = cohort.scores(list(mixture.model.links))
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
    no_limits = {**options, "intervals": None}
    own, marginal = evaluate(fit, Quantity(_residuals), rows, no_limits, by_visit=True).value
    return tidy(table, "fitted", fitted).assign(
        residual=own,
        marginal_residual=marginal,
        extrapolated=extrapolation.unseen_subjects(fit, cohort)[scores.subject],
    )


def link(
    fit: Result,
    marker: str | None = None,
    scores: ArrayLike | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The estimated link: the latent value of each score.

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


def _residuals(engine: Engine) -> Array:
    """In standard deviations of the error: with the random effects taken out, and left in."""
    assert engine.block.visits is not None
    components = engine.given_data()
    known = engine.random_effects(components.position)
    process = engine.process(components.position, engine.block.visits)
    both = jnp.stack([known.errors, engine.transformed_scores - process.mean])
    return components.mean(both * jnp.sqrt(known.precision))[:, :, 0]


@dataclass(frozen=True)
class _Link:
    """One marker's link, on the natural scale."""

    marker: int

    def __call__(self, engine: Engine) -> Array:
        shift, unit = engine.convention
        inside = engine.transform(self.marker, engine.block.shared)
        return (inside - shift) / unit * engine.block.asked
