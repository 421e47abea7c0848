"""Scoring fitted models on a cohort, directly or by cross-validation."""

import functools
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.data.outcomes import ONSET, IllnessDeath
from jmjax.errors import ModelError, suggestion
from jmjax.fitting.estimate import estimate
from jmjax.metrics.landmarks import Accuracy, landmark_accuracy
from jmjax.models.binding import Model, bind, check_cohort
from jmjax.models.mixture import Mixture
from jmjax.models.transitions import events_of
from jmjax.predictions import inputs, risk
from jmjax.results.base import Result
from jmjax.tasks import Failure, run_tasks


def outcomes(cohort: Cohort, death_gap: float = 2.0) -> pd.DataFrame:
    """One ``time`` and ``status`` for each ``id``, with the ``entry``.

    The status is 0 for censored, or else the cause's place in the outcome's causes. An
    illness-death outcome becomes: onset (1) in the middle of its interval; death (2), if under
    `death_gap` after the last healthy visit; and otherwise censoring at that visit.
    """
    check_cohort(cohort)
    events = events_of(cohort)
    time, status = events.end, events.cause
    if isinstance(cohort.columns.outcome, IllnessDeath):
        ill, dead = status == 1, events.died & (events.end - events.last_healthy < death_gap)
        middle = (events.last_healthy + events.left) / 2
        time, status = (
            np.select([ill, dead], [middle, events.end], events.last_healthy),
            np.select([ill, dead], [1, 2]),
        )
    return pd.DataFrame({"id": cohort.ids, "entry": events.entry, "time": time, "status": status})


def accuracy(
    models: Mapping[str, Result | pd.DataFrame] | Result,
    cohort: Cohort,
    landmarks: Any,
    horizon: Any,
    cause: str = ONSET,
    *,
    since_entry: bool = False,
    death_gap: float = 2.0,
    level: float = 0.95,
    seed: int = 0,
) -> Accuracy:
    """AUC and Brier score at each landmark, with paired differences and simultaneous bands.

    Parameters
    ----------
    models
        By name: fits, posteriors, or tables of ``id``, ``landmark``, ``horizon`` and ``risk``
        from `cross_validate` or from any other tool.
    cohort
        The validation sample. Each landmark uses those under observation and event-free then.
    landmarks, horizon, cause, since_entry
        As in `predictions.risk`.
    death_gap
        See `outcomes`.
    level, seed
        The coverage of intervals and bands, and the seed for the bands.
    """
    seen = outcomes(cohort, death_gap)
    exits = getattr(cohort.columns.outcome, "exits", ())
    if cause not in exits:
        raise ModelError(f"The outcome has no cause {cause!r}. {suggestion(cause, exits)}")
    wanted = {
        "landmark": inputs.times_of(landmarks, "landmarks"),
        "horizon": inputs.times_of(horizon, "horizon", 0),
    }
    risks = {}
    for name, model in (models if isinstance(models, Mapping) else {"model": models}).items():
        if not isinstance(model, pd.DataFrame):
            model = risk(
                model, cohort, landmarks, horizon, cause, since_entry=since_entry, intervals=None
            )
        for column, values in wanted.items():
            model = model[model[column].isin(values)] if column in model else model
        if since_entry and {"id", "landmark"} <= set(model):
            model = model.assign(
                start=model["id"].map(seen.set_index("id")["entry"]) + model["landmark"]
            )
        risks[name] = model
    return landmark_accuracy(risks, seen, cause=exits.index(cause) + 1, level=level, seed=seed)


def cross_validate(
    model: Model,
    cohort: Cohort,
    landmarks: Any,
    horizon: Any,
    cause: str = ONSET,
    *,
    since_entry: bool = False,
    folds: int = 5,
    starts: Any = "auto",
    seed: int = 0,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Each subject's risks from a fit to the other folds, for `accuracy` or `calibration`.

    Knots and categories are those of the whole cohort, so that every subject is in range. A fold
    whose fit fails has missing risks and the reason in ``failure``, and loses no other.
    """
    mixture = bind(model, cohort)
    if not 2 <= folds <= len(cohort):
        raise ModelError(f"folds must be from 2 to the number of subjects, not {folds!r}.")
    # Dealing subjects out in order of their event spreads the cases evenly.
    order = np.lexsort((np.random.default_rng(seed).random(len(cohort)), events_of(cohort).cause))
    fold = np.argsort(order) % folds
    asked = {"landmark": landmarks, "horizon": horizon, "cause": cause, "since_entry": since_entry}
    task = functools.partial(_held_out, mixture, cohort, fold, asked, starts, seed)
    tables = []
    for k, table in enumerate(run_tasks(task, range(folds), executor)):
        if isinstance(table, Failure):
            table = pd.DataFrame(
                {"id": cohort.ids[fold == k], "risk": np.nan, "failure": table.reason}
            )
        tables.append(table.assign(fold=k + 1))
    if not any("landmark" in table for table in tables):
        raise ModelError(f"Every fold failed: {tables[0]['failure'].iloc[0]}")
    return pd.concat(tables).sort_values("id", kind="stable", ignore_index=True)


def _held_out(
    mixture: Mixture, cohort: Cohort, fold: np.ndarray, asked: dict, starts: Any, seed: int, k: int
) -> pd.DataFrame:
    fit = estimate(mixture, cohort.subset(fold != k), starts=starts, seed=seed)
    if not fit.converged:
        raise ModelError(f"The fit without fold {k + 1} did not converge: {fit.failure}.")
    return risk(fit, cohort.subset(fold == k), **asked).assign(failure="")
