"""Dynamic predictions: the risk of an event after a landmark, given the scores up to it."""

import copy
import functools
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.data.codes import Range
from jmjax.data.cohort import Cohort, Scores
from jmjax.data.columns import refuse
from jmjax.data.outcomes import ONSET, common_entry, entry_column
from jmjax.data.time_scales import check_model_scale
from jmjax.engine.integration import Ratio
from jmjax.errors import ModelError
from jmjax.limits import check_limit
from jmjax.models.mixture import Mixture
from jmjax.models.rows import history_rows
from jmjax.predictions import extrapolation, inputs, new_subjects
from jmjax.predictions.evaluation import evaluate
from jmjax.predictions.histories import MARGINAL, Histories
from jmjax.predictions.intervals import PROBABILITY, mixture_of
from jmjax.predictions.options import Options
from jmjax.predictions.profiles import stand_in
from jmjax.results.base import Result
from jmjax.results.seen import Seen

ROWS_AT_A_TIME = 2**15


class _Windows(NamedTuple):
    """For each row: when the subject was last seen well, the landmark, and the horizon's end."""

    well: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def take(self, rows: slice) -> "_Windows":
        return _Windows(self.well[rows], self.start[rows], self.stop[rows])


def risk(
    fit: Result,
    visits: new_subjects.Subjects,
    landmark: ArrayLike,
    horizon: ArrayLike,
    cause: str = ONSET,
    *,
    since_entry: bool = False,
    last_healthy: str | float | None = None,
    **options: Unpack[Options],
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
        risk at a landmark get a row. A table's subjects are taken to be alive and well, unless
        its own outcome columns show an event by the landmark: their risk is then missing.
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
        whether the window, a score or a covariate is ``extrapolated`` beyond the training data;
        and ``death_competes``, which is false if the model has no competing cause, so that the
        risk ignores death. With `since_entry`, ``start`` is the landmark on the model's time scale.
    """
    mixture = mixture_of(fit)
    landmarks = inputs.times_of(landmark, "landmark")
    horizons = inputs.times_of(horizon, "horizon", 0)
    if last_healthy is not None and not (mixture.illness_death and cause == ONSET):
        raise ModelError("last_healthy is for the risk of onset in an illness-death model.")
    cohort = new_subjects.as_cohort(fit, visits)
    size = len(cohort) * len(landmarks) * len(horizons)
    check_limit("rows of predictions", size, "Ask in several calls.")

    starts = _starts(mixture, cohort, landmarks, since_entry)
    remedy = "To count landmarks from each subject's entry, give since_entry=True."
    check_model_scale("The landmark", starts.ravel(), Range(*fit.sample.time_range), remedy)
    at_risk = _at_risk(cohort, starts)[:, :, None].repeat(len(horizons), axis=2)
    subject, which_landmark, which_horizon = np.nonzero(at_risk)
    start = starts[subject, which_landmark]
    well = _last_well(mixture, cohort, last_healthy, subject, start)
    windows = _Windows(well, start, start + horizons[which_horizon])
    histories = Histories(fit, longest=max(horizons.max(), (start - well).max(initial=0)))
    histories.code(cause)  # which refuses an unknown cause, even if nobody is at risk

    had_event = ~inputs.is_after(new_subjects.first_events(mixture, cohort)[subject], start)
    cohort, scores = new_subjects.known_by(fit, cohort, starts.max(1))
    cohort = _with_stand_ins(fit, cohort, needs_illness=last_healthy is not None)
    new_subjects.refuse_new_codes(fit, cohort, scores)
    n_scores = _scores_by(scores, starts)[subject, which_landmark]
    everyone = history_rows(mixture, cohort, scores)

    values = np.zeros((3, len(start)))
    extrapolated = extrapolation.unseen_histories(fit, cohort, scores, subject, n_scores)
    for first in range(0, len(start), ROWS_AT_A_TIME):
        part = slice(first, first + ROWS_AT_A_TIME)
        rows = everyone.take(subject[part], n_scores[part])
        ratio = _ratio(histories, windows.take(part), cause, last_healthy is not None)
        values[:, part] = np.vstack(
            evaluate(fit, MARGINAL, rows.having(asked=ratio), options, PROBABILITY)
        )
        unseen = functools.partial(_unseen_window, windows.take(part))
        healthy = rows.having(events=ratio.given[0])
        extrapolated[part] |= extrapolation.unseen_by_own_class(fit, unseen, healthy)
    new_subjects.blank_after_events(values, had_event, cohort.ids[subject])

    table = pd.DataFrame({"id": cohort.ids[subject], "landmark": landmarks[which_landmark]})
    if since_entry:
        table["start"] = start
    return table.assign(
        horizon=horizons[which_horizon],
        risk=values[0],
        lower=values[1],
        upper=values[2],
        n_scores=np.zeros_like(n_scores) if fit.why_scores_cannot_count else n_scores,
        extrapolated=extrapolated,
        death_competes=len(mixture.exits) > 1,
    )


def _ratio(histories: Histories, windows: _Windows, cause: str, may_be_ill: bool) -> Ratio:
    """Leaving within the window. Someone who `may_be_ill` unseen at its start counts too."""
    ratio = histories.leaving(windows.start, windows.stop, cause)
    if not may_be_ill:
        return ratio
    unseen_onset = histories.ill(windows.well, windows.start)
    return ratio._replace(given=(*ratio.given, unseen_onset), added=(*ratio.added, unseen_onset))


def _scores_by(scores: Scores, starts: np.ndarray) -> np.ndarray:
    """How many scores each subject has by each landmark."""
    known = (~inputs.is_after(scores.time, start[scores.subject]) for start in starts.T)
    counts = [np.bincount(scores.subject[own], minlength=len(starts)) for own in known]
    return np.transpose(counts)


def _unseen_window(windows: _Windows, seen: Seen) -> np.ndarray:
    return extrapolation.unseen_follow_up(seen, windows.well, windows.stop)


def _with_stand_ins(fit: Result, cohort: Cohort, needs_illness: bool) -> Cohort:
    """The cohort, with any covariate that only death after onset needs filled in."""
    mixture = fit.mixture
    used = mixture.covariates_of(mixing=True, scores=True, transitions=mixture.exits)
    unused = set() if needs_illness else mixture.covariates - used
    values = {name: stand_in(fit, name) for name in unused if not cohort.has(name)}
    filled = copy.copy(cohort)
    filled.subjects = cohort.subjects.assign(**{k: x for k, x in values.items() if x is not None})
    return filled


def _starts(
    mixture: Mixture, cohort: Cohort, landmarks: np.ndarray, since_entry: bool
) -> np.ndarray:
    """The landmarks on the model's time scale, ``[subject, landmark]``."""
    outcome = mixture.columns.outcome
    origin = np.full(len(cohort), common_entry(outcome) if since_entry else 0.0)
    if since_entry and cohort.events is not None:
        origin = cohort.events.entry
    elif since_entry and (entry := entry_column(outcome)):
        origin = new_subjects.subject_times(mixture, cohort, entry)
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
    mixture: Mixture,
    cohort: Cohort,
    given: str | float | None,
    subject: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """When each row's subject was last known to be well."""
    if given is None:
        return start
    if isinstance(given, str):
        well = new_subjects.subject_times(mixture, cohort, given)[subject]
    else:
        well = np.full(len(start), inputs.one_time(given, "last_healthy"))
    late = inputs.is_after(well, start)
    refuse(late, cohort.ids[subject], "last_healthy is after the landmark", "Move either.")
    return np.minimum(well, start)
