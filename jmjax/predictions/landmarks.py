"""Dynamic predictions: the risk of an event after a landmark, given the scores up to it."""

from typing import Any

import numpy as np
import pandas as pd

from jmjax.data.columns import refuse
from jmjax.data.outcomes import ONSET
from jmjax.errors import ModelError
from jmjax.limits import check_limit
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
    landmarks, horizons = (
        inputs.times_of(landmark, "landmark"),
        inputs.times_of(horizon, "horizon", 0),
    )
    histories = Histories(fit, horizons.max())
    histories.code(cause)
    if last_healthy is not None and not (mixture.illness_death and cause == ONSET):
        raise ModelError("last_healthy is for the risk of onset in an illness-death model.")
    cohort = inputs.as_cohort(mixture, visits)
    check_limit(
        "rows of predictions", len(cohort) * len(landmarks) * len(horizons), "Ask in several calls."
    )
    events, origin = cohort.events, np.zeros(len(cohort))
    if since_entry and events is not None:
        origin = events.entry
    elif since_entry and (entry := getattr(mixture.columns.outcome, "entry", None)):
        origin = inputs.subject_times(mixture, cohort, entry)

    starts = origin[:, None] + landmarks
    if mixture.on_log_scale and (starts < 0).any():
        raise ModelError(
            f"The model's time scale starts at 0, and a landmark is at {starts.min():g}."
        )
    at_risk = np.ones(starts.shape, bool)
    if events is not None:
        at_risk = ~inputs.is_after(events.entry[:, None], starts) & (starts < events.left[:, None])
    cohort, scores = inputs.known_by(mixture, cohort, starts.max(1))
    counts = [
        np.bincount(
            scores.subject[~inputs.is_after(scores.time, x[scores.subject])], minlength=len(cohort)
        )
        for x in starts.T
    ]
    subject, which, window = np.nonzero(at_risk[:, :, None] & np.ones(len(horizons), bool))
    start, count = starts[subject, which], np.array(counts)[which, subject]
    stop, well = start + horizons[window], start
    if last_healthy is not None:
        column = isinstance(last_healthy, str)
        well = (
            inputs.subject_times(mixture, cohort, str(last_healthy))[subject]
            if column
            else 0 * start + inputs.times_of(last_healthy, "last_healthy")[0]
        )
        refuse(
            well > start, cohort.ids[subject], "last_healthy is after the landmark", "Move either."
        )

    history, values = mixture.history_rows(cohort, scores), np.zeros((3, len(start)))
    for first in range(0, len(start), ROWS_AT_A_TIME):
        part = slice(first, first + ROWS_AT_A_TIME)
        rows = inputs.for_subjects(history, subject[part], count[part])
        sets = histories.leaves_between(start[part], stop[part], cause)
        sets["given"] = [histories.healthy(start[part])]
        if last_healthy is not None:
            unseen = histories.ill(well[part], start[part])
            sets = {name: [*chosen, unseen] for name, chosen in sets.items()}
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
            "extrapolated": inputs.extrapolated(fit, start, stop),
            "death_competes": len(mixture.exits) > 1,
        }
    )
