"""Scoring fitted models on a cohort, directly or by cross-validation."""

import functools
import itertools
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.data.columns import as_pandas, refuse
from jmjax.data.outcomes import ONSET, Events, IllnessDeath
from jmjax.errors import ModelError, suggestion, warn
from jmjax.fitting.estimate import estimate
from jmjax.limits import check_limit
from jmjax.metrics.inputs import check_options
from jmjax.metrics.landmarks import score_samples
from jmjax.metrics.results import Accuracy
from jmjax.metrics.samples import landmark_samples
from jmjax.metrics.tables import read_outcomes
from jmjax.models.binding import Model, bind, check_cohort
from jmjax.models.mixture import Mixture
from jmjax.models.transitions import events_of
from jmjax.predictions import inputs, risk
from jmjax.results.base import Result
from jmjax.tasks import Failure, run_tasks

DEATH_GAP_IN_YEARS = 2.0
MOST_YEARS_TO_DIAGNOSIS = 10.0  # a longer usual wait for the next visit is in months or days


def outcomes(cohort: Cohort, death_gap: float | None = None) -> pd.DataFrame:
    """One ``time`` and ``status`` for each ``id``, with the ``entry``.

    The status is 0 for censored, or else the cause's place in the outcome's causes. An
    illness-death outcome becomes: onset (1) in the middle of its interval; death (2), if under
    `death_gap` after the last healthy visit; and otherwise censoring at that visit.
    `death_gap` is 2 unless given, and must be given if time is plainly not in years.
    A cohort with sampling weights or counts adds ``sampling_weight`` or ``n_identical``.
    """
    check_cohort(cohort)
    events = events_of(cohort)
    time, status = events.end, events.cause
    if isinstance(cohort.columns.outcome, IllnessDeath):
        death_gap = _usual_death_gap(events) if death_gap is None else death_gap
        ill = status == 1
        dead = events.died & (events.end - events.last_healthy < death_gap)
        middle = (events.last_healthy + events.left) / 2
        time = np.select([ill, dead], [middle, events.end], events.last_healthy)
        status = np.select([ill, dead], [1, 2])
    table = pd.DataFrame({"id": cohort.ids, "entry": events.entry, "time": time, "status": status})
    if cohort.weights is not None:
        table["n_identical" if cohort.weights_are_counts else "sampling_weight"] = cohort.weights
    return table


def _usual_death_gap(events: Events) -> float:
    """Two years. Taken as two days, it would turn nearly every death into a censoring."""
    waits = (events.left - events.last_healthy)[events.cause == 1]
    waits = waits[waits > 0]
    if len(waits) and np.median(waits) > MOST_YEARS_TO_DIAGNOSIS:
        raise ModelError(
            f"A diagnosis usually comes {np.median(waits):g} after the last healthy visit, so "
            "time does not seem to be in years. Give death_gap in the data's unit: the usual two "
            "years are death_gap=24 in months, or death_gap=730 in days."
        )
    return DEATH_GAP_IN_YEARS


def accuracy(
    models: Mapping[str, Result | pd.DataFrame] | Result,
    cohort: Cohort,
    landmarks: Any,
    horizon: Any,
    cause: str = ONSET,
    *,
    since_entry: bool = False,
    death_gap: float | None = None,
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
        The validation sample. Each landmark uses those under observation and event-free then,
        with their sampling weights or counts.
    landmarks, horizon, cause, since_entry
        As in `predictions.risk`.
    death_gap
        See `outcomes`.
    level, seed
        The coverage of intervals and bands, and the seed for the bands.
    """
    table = outcomes(cohort, death_gap)
    code, asked = _cause_code(cohort, cause), _windows(landmarks, horizon)
    check_options(code, level)
    # The cohort has already checked its columns for codes.
    seen = read_outcomes(table, code, genuine={"entry": True, "time": True, "status": True})

    def risks_of(model: Result | pd.DataFrame) -> pd.DataFrame:
        model = as_pandas(model)
        if isinstance(model, pd.DataFrame):
            return model
        return risk(model, cohort, **asked, cause=cause, since_entry=since_entry, intervals=None)

    named = models if isinstance(models, Mapping) else {"model": models}
    risks = {name: risks_of(model) for name, model in named.items()}
    windows = itertools.product(asked["horizon"], asked["landmark"])
    return score_samples(landmark_samples(risks, seen, code, windows, since_entry), level, seed)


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

    The fits use the cohort's weights. Counted copies are dealt into the folds one by one, so a
    subject has rows for each fold that holds some, and their number there in ``count``.
    """
    mixture = bind(model, cohort)
    copies = _copies(cohort)
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= copies.sum():
        raise ModelError(f"folds must be from 2 to the number of subjects, not {folds!r}.")
    _cause_code(cohort, cause)  # before the fits, which take long
    windows = _windows(landmarks, horizon)
    dealt = _deal(events_of(cohort).cause, copies, folds, seed)
    asked = windows | {"cause": cause, "since_entry": since_entry}
    task = functools.partial(_held_out, mixture, cohort, dealt, asked, starts, seed)
    tables, failures = [], []
    for k, table in enumerate(run_tasks(task, range(folds), executor)):
        held_out = dealt.held_out(k)
        if isinstance(table, Failure):
            failures.append(table.reason)
            table, _ = inputs.each_subject(cohort.subset(held_out > 0), **windows)
            table = table.assign(risk=np.nan, failure=failures[-1])
        if cohort.weights_are_counts:
            table["count"] = held_out[pd.Index(cohort.ids).get_indexer(table["id"])]
        tables.append(table.assign(fold=k + 1))
    if len(failures) == folds:
        raise ModelError(f"Every fold failed: {failures[0]}")
    if failures:
        warn(f"{len(failures)} of {folds} folds failed: {failures[0]}", stacklevel=2)
    return pd.concat(tables).sort_values("id", kind="stable", ignore_index=True)


class _Folds(NamedTuple):
    """For each copy of each subject, whose it is and its fold."""

    subject: np.ndarray
    fold: np.ndarray

    def held_out(self, k: int) -> np.ndarray:
        """How many copies of each subject are in fold k."""
        return np.bincount(self.subject, self.fold == k).astype(int)


def _copies(cohort: Cohort) -> np.ndarray:
    if not cohort.weights_are_counts:
        return np.ones(len(cohort), int)
    counts = cohort.likelihood_weights
    refuse(counts % 1 > 0, cohort.ids, "Cross-validation needs whole counts", "Round them.")
    check_limit("subjects", counts.sum(), "If these are sampling weights, say so.")
    return counts.astype(int)


def _deal(cause: np.ndarray, copies: np.ndarray, folds: int, seed: int) -> _Folds:
    subject = np.repeat(np.arange(len(copies)), copies)
    # Dealing subjects out in order of their event spreads the cases evenly.
    order = np.lexsort((np.random.default_rng(seed).random(len(subject)), cause[subject]))
    return _Folds(subject, np.argsort(order) % folds)


def _cause_code(cohort: Cohort, cause: str) -> int:
    events_of(cohort)
    exits = getattr(cohort.columns.outcome, "exits", ())
    if cause not in exits:
        raise ModelError(f"The outcome has no cause {cause!r}. {suggestion(cause, exits)}")
    return exits.index(cause) + 1


def _windows(landmarks: Any, horizon: Any) -> dict[str, Any]:
    return {
        "landmark": np.unique(inputs.times_of(landmarks, "landmarks")),
        "horizon": np.unique(inputs.times_of(horizon, "horizon", 0)),
    }


def _held_out(
    mixture: Mixture, cohort: Cohort, dealt: _Folds, asked: dict, starts: Any, seed: int, k: int
) -> pd.DataFrame:
    held_out = dealt.held_out(k)
    left = _copies(cohort) - held_out
    training = cohort.subset(left > 0)
    if cohort.weights_are_counts:
        training.weights = left[left > 0].astype(float)
    fit = estimate(mixture, training, starts=starts, seed=seed)
    if not fit.converged:
        raise ModelError(f"The fit without fold {k + 1} did not converge: {fit.failure}.")
    return risk(fit, cohort.subset(held_out > 0), **asked).assign(failure="")
