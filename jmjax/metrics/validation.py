"""Scoring fitted models on a cohort, directly or by cross-validation."""

import functools
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.data.cohort import Cohort
from jmjax.data.columns import as_pandas, refuse
from jmjax.data.outcomes import ONSET
from jmjax.errors import ModelError, warn
from jmjax.fitting.estimate import Starts, estimate
from jmjax.limits import check_limit
from jmjax.metrics.first_events import outcomes, status_code
from jmjax.metrics.inputs import check_options
from jmjax.metrics.landmarks import score_risk_sets
from jmjax.metrics.results import Accuracy
from jmjax.metrics.risk_sets import risk_sets
from jmjax.metrics.tables import Occasion, read_outcomes
from jmjax.models.binding import Model, bind
from jmjax.models.mixture import Mixture
from jmjax.models.transitions import events_of
from jmjax.predictions import inputs, risk
from jmjax.results.base import Result
from jmjax.tasks import Failure, run_tasks


def accuracy(
    models: Mapping[str, Result | pd.DataFrame] | Result,
    cohort: Cohort,
    landmarks: ArrayLike,
    horizon: ArrayLike,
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

    Returns
    -------
    Accuracy
        A table of each model's measures and one of their differences; `Accuracy` lists the
        columns.
    """
    table = outcomes(cohort, death_gap)
    code = status_code(cohort, cause)
    request = _Request.of(landmarks, horizon, cause=cause, since_entry=since_entry)
    check_options(code, level)
    # The cohort has already checked its columns for codes.
    observed = read_outcomes(table, code, genuine={"entry": True, "time": True, "status": True})

    if not isinstance(models, Mapping):
        models = {"model": models}
    risks = {}
    for name, model in models.items():
        model = as_pandas(model)
        if isinstance(model, pd.DataFrame):
            risks[name] = model
        else:
            risks[name] = request.risks(model, cohort, intervals=None)

    at_risk = risk_sets(risks, observed, code, occasions=request.occasions, since_entry=since_entry)
    return score_risk_sets(at_risk, level, seed)


def cross_validate(
    model: Model,
    cohort: Cohort,
    landmarks: ArrayLike,
    horizon: ArrayLike,
    cause: str = ONSET,
    *,
    since_entry: bool = False,
    folds: int = 5,
    starts: Starts = "auto",
    seed: int = 0,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Each subject's risks from a fit to the other folds, for `accuracy` or `calibration`.

    Knots and categories are those of the whole cohort, so that every subject is in range. A fold
    whose fit fails has missing risks and the reason in ``failure``, and loses no other.

    The fits use the cohort's weights. Counted copies are dealt into the folds one by one, so a
    subject has rows for each fold that holds some, and their number there in ``count``.

    Parameters
    ----------
    model, cohort
        What to fit, and to whom.
    landmarks, horizon, cause, since_entry
        As in `predictions.risk`.
    folds
        How many. The cases are spread evenly over them.
    starts
        As in `jm.fit`, for each fold.
    seed
        For the folds and the starts.
    executor
        A `concurrent.futures.Executor` to run the folds on. The result is the same.

    Returns
    -------
    pandas.DataFrame
        The table of `predictions.risk` (``id``, ``landmark``, ``horizon``, ``risk`` and the
        rest), with each row's ``fold``, from 1; its ``failure``, empty if there was none; and,
        for a cohort with counts, its ``count``.
    """
    mixture = bind(model, cohort)
    copies = _copies(cohort)
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= copies.sum():
        raise ModelError(f"folds must be from 2 to the number of subjects, not {folds!r}.")
    status_code(cohort, cause)  # refuses a wrong cause before the fits, which take long
    request = _Request.of(landmarks, horizon, cause=cause, since_entry=since_entry)
    dealt = _deal(events_of(cohort).cause, copies, n_folds=folds, seed=seed)
    task = functools.partial(
        _held_out_risks,
        mixture=mixture,
        cohort=cohort,
        dealt=dealt,
        request=request,
        starts=starts,
        seed=seed,
    )

    tables = []
    failures = []
    for fold, result in enumerate(run_tasks(task, range(folds), executor)):
        held_out = dealt.held_out(fold)
        if isinstance(result, Failure):
            failures.append(result.reason)
            table = request.no_risks(cohort.subset(held_out > 0)).assign(failure=result.reason)
        else:
            table = result.assign(failure="")
        if cohort.weights_are_counts:
            subject = pd.Index(cohort.ids).get_indexer(table["id"])
            table["count"] = held_out[subject]
        tables.append(table.assign(fold=fold + 1))

    if len(failures) == folds:
        raise ModelError(f"Every fold failed: {failures[0]}")
    if failures:
        warn(f"{len(failures)} of {folds} folds failed: {failures[0]}", stacklevel=2)
    return pd.concat(tables).sort_values("id", kind="stable", ignore_index=True)


@dataclass(frozen=True)
class _Request:
    """Which risks are wanted."""

    landmarks: np.ndarray
    horizons: np.ndarray
    cause: str
    since_entry: bool

    @classmethod
    def of(
        cls, landmarks: ArrayLike, horizon: ArrayLike, *, cause: str, since_entry: bool
    ) -> "_Request":
        return cls(
            landmarks=np.unique(inputs.times_of(landmarks, "landmarks")),
            horizons=np.unique(inputs.times_of(horizon, "horizon", least=0)),
            cause=cause,
            since_entry=since_entry,
        )

    @property
    def occasions(self) -> list[Occasion]:
        return [
            Occasion(horizon=horizon, landmark=landmark)
            for horizon in self.horizons
            for landmark in self.landmarks
        ]

    def risks(
        self, fit: Result, cohort: Cohort, intervals: Literal["delta"] | None
    ) -> pd.DataFrame:
        return risk(
            fit,
            cohort,
            landmark=self.landmarks,
            horizon=self.horizons,
            cause=self.cause,
            since_entry=self.since_entry,
            intervals=intervals,
        )

    def no_risks(self, cohort: Cohort) -> pd.DataFrame:
        """The rows that a fit would have filled."""
        table, _ = inputs.each_subject(cohort, landmark=self.landmarks, horizon=self.horizons)
        return table.assign(risk=np.nan)


@dataclass(frozen=True)
class _Folds:
    """For each copy of each subject, whose it is and its fold."""

    subject: np.ndarray
    fold: np.ndarray

    def held_out(self, fold: int) -> np.ndarray:
        """How many copies of each subject are in a fold."""
        return np.bincount(self.subject, weights=self.fold == fold).astype(int)


def _copies(cohort: Cohort) -> np.ndarray:
    if not cohort.weights_are_counts:
        return np.ones(len(cohort), int)
    counts = cohort.likelihood_weights
    refuse(counts % 1 > 0, cohort.ids, "Cross-validation needs whole counts", "Round them.")
    check_limit("subjects", counts.sum(), "If these are sampling weights, say so.")
    return counts.astype(int)


def _deal(cause: np.ndarray, copies: np.ndarray, *, n_folds: int, seed: int) -> _Folds:
    subject = np.repeat(np.arange(len(copies)), copies)
    shuffle = np.random.default_rng(seed).random(len(subject))
    # Dealing subjects out in order of their event spreads the cases evenly.
    order = np.lexsort((shuffle, cause[subject]))
    return _Folds(subject=subject, fold=np.argsort(order) % n_folds)


def _held_out_risks(
    fold: int,
    *,
    mixture: Mixture,
    cohort: Cohort,
    dealt: _Folds,
    request: _Request,
    starts: Starts,
    seed: int,
) -> pd.DataFrame:
    """One fold's risks, from a fit to the others."""
    held_out = dealt.held_out(fold)
    remaining = _copies(cohort) - held_out
    training = cohort.subset(remaining > 0)
    if cohort.weights_are_counts:
        training.weights = remaining[remaining > 0].astype(float)

    fit = estimate(mixture, training, starts=starts, seed=seed)
    if not fit.converged:
        raise ModelError(f"The fit without fold {fold + 1} did not converge: {fit.failure}.")
    return request.risks(fit, cohort.subset(held_out > 0), intervals="delta")
