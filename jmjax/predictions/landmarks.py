"""Dynamic predictions: the risk of an event after a landmark, given the scores up to it."""

from typing import Any

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.data.columns import refuse
from jmjax.data.outcomes import ONSET, common_entry, entry_column
from jmjax.errors import ModelError
from jmjax.limits import check_limit
from jmjax.models.mixture import Mixture
from jmjax.predictions import inputs
from jmjax.predictions.intervals import PROBABILITY, evaluate, mixture_of
from jmjax.predictions.probabilities import MARGINAL, Histories
from jmjax.results.base import Result

ROWS_AT_A_TIME = 2**15


def risk(
    fit: Result,
    visits: inputs.Subjects,
    landmark: Any,
    horizon: Any,
    cause: str = ONSET,
    *,
    since_entry: bool = False,
    last_healthy: str | float | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The risk of an event in (s, s + h], for someone alive and well at the landmark s::

        sum_c w_c f(Y(s) | c) integral_s^(s+h) S_c(u) alpha_c(u) du / sum_c w_c f(Y(s) | c) S_c(s)

    where Y(s) is the scores up to and including s, and c is the class or the change point.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    visits
        A table of visits, which needs no outcome columns, or a `Cohort`, of which only those at
        risk at a landmark get a row.
    landmark, horizon
        One or more of each, on the model's time scale.
    cause
        The event. With an illness-death outcome, ``"death"`` is death before onset.
    since_entry
        Count the landmarks from each subject's entry.
    last_healthy
        For an illness-death model, a time or a column of times. The subject was last seen well
        then, and is only known to be alive at the landmark. The risk is then that of onset by
        s + h, including onset unseen before s.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        ``id``, ``landmark``, ``horizon``, ``risk``, ``lower``, ``upper``; the ``n_scores`` used;
        whether the window is ``extrapolated`` beyond the training data; and ``death_competes``,
        which is false if the model has no competing cause, so that the risk ignores death. With
        `since_entry`, ``start`` is the landmark on the model's time scale.
    """
    mixture = mixture_of(fit)
    landmarks = inputs.times_of(landmark, "landmark")
    horizons = inputs.times_of(horizon, "horizon", 0)
    if last_healthy is not None and not (mixture.illness_death and cause == ONSET):
        raise ModelError("last_healthy is for the risk of onset in an illness-death model.")
    cohort = inputs.as_cohort(mixture, visits)
    size = len(cohort) * len(landmarks) * len(horizons)
    check_limit("rows of predictions", size, "Ask in several calls.")

    starts = _starts(mixture, cohort, landmarks, since_entry)
    at_risk = _at_risk(cohort, starts)
    subject, which, window = np.nonzero(at_risk[:, :, None] & np.ones(len(horizons), bool))
    start = starts[subject, which]
    stop, well = start + horizons[window], _last_well(mixture, cohort, last_healthy, subject, start)
    histories = Histories(fit, max(horizons.max(), (start - well).max(initial=0)))
    histories.code(cause)

    cohort, scores = inputs.known_by(mixture, cohort, starts.max(1))
    known = (~inputs.is_after(scores.time, x[scores.subject]) for x in starts.T)
    counts = np.array([np.bincount(scores.subject[x], minlength=len(cohort)) for x in known])
    count = counts[which, subject]
    history, values = mixture.history_rows(cohort, scores), np.zeros((3, len(start)))
    for first in range(0, len(start), ROWS_AT_A_TIME):
        part = slice(first, first + ROWS_AT_A_TIME)
        sets = histories.leaves_between(start[part], stop[part], cause)
        sets["given"] = [histories.healthy(start[part])]
        if last_healthy is not None:
            unseen = histories.ill(well[part], start[part])
            sets = {name: [*chosen, unseen] for name, chosen in sets.items()}
        rows = inputs.for_subjects(history, subject[part], count[part])
        rows.subject.update(sets)
        values[:, part] = evaluate(fit, MARGINAL, rows, options, PROBABILITY)[:, 0]
    return pd.DataFrame(
        {
            "id": cohort.ids[subject],
            "landmark": landmarks[which],
            **({"start": start} if since_entry else {}),
            "horizon": horizons[window],
            **dict(zip(("risk", "lower", "upper"), values, strict=True)),
            "n_scores": count,
            "extrapolated": inputs.extrapolated(fit, well, stop),
            "death_competes": len(mixture.exits) > 1,
        }
    )


def _starts(
    mixture: Mixture, cohort: Cohort, landmarks: np.ndarray, since_entry: bool
) -> np.ndarray:
    """The landmarks on the model's time scale, ``[subject, landmark]``."""
    outcome = mixture.columns.outcome
    origin = np.full(len(cohort), common_entry(outcome) if since_entry else 0.0)
    if since_entry and cohort.events is not None:
        origin = cohort.events.entry
    elif since_entry and (entry := entry_column(outcome)):
        origin = inputs.subject_times(mixture, cohort, entry)
    starts = origin[:, None] + landmarks
    if mixture.on_log_scale and (first := starts.min()) < 0:
        raise ModelError(f"The model's time scale starts at 0, and a landmark is at {first:g}.")
    return starts


def _at_risk(cohort: Cohort, starts: np.ndarray) -> np.ndarray:
    """Who has entered, and is not yet diagnosed, dead or lost: everyone, without an outcome."""
    if (events := cohort.events) is None:
        return np.ones(starts.shape, bool)
    entered = ~inputs.is_after(events.entry[:, None], starts)
    return entered & inputs.is_after(events.left[:, None], starts)


def _last_well(
    mixture: Mixture, cohort: Cohort, given: Any, subject: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """When each row's subject was last known to be well."""
    if given is None:
        return start
    if isinstance(given, str):
        well = inputs.subject_times(mixture, cohort, given)[subject]
    else:
        well = np.full(len(start), inputs.one_time(given, "last_healthy"))
    late = inputs.is_after(well, start)
    refuse(late, cohort.ids[subject], "last_healthy is after the landmark", "Move either.")
    return np.minimum(well, start)
