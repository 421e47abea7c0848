"""Hazards, survival, incidence and state probabilities for covariate profiles.

Results are averaged over the classes or change points of those healthy at the start.
"""

import functools
from typing import Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.data.formulas import columns_of
from jmjax.data.outcomes import DEATH, DEATH_AFTER_ONSET, ONSET
from jmjax.engine.integration import Ratio
from jmjax.errors import ModelError
from jmjax.predictions.evaluation import Estimates, stacked, tidy
from jmjax.predictions.histories import AGAINST_LAST_CLASS, Histories
from jmjax.predictions.intervals import POSITIVE, Bounds, mixture_of
from jmjax.predictions.options import Options
from jmjax.predictions.profiles import Profiles
from jmjax.predictions.questions import EITHER, Asked, Question
from jmjax.results.base import Result
from jmjax.results.seen import ILL


def survival(
    fit: Result,
    profiles: Profiles,
    times: ArrayLike | None,
    start: float | None = None,
    *,
    by_class: bool = False,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The probability of being alive and well.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    profiles
        Covariates: a table, or values by column, such as ``{"CEP": [0, 1], "male": 0}``.
    times
        Where to evaluate each profile.
    start
        When the subject is healthy. By default, where the time scale or the baselines' knots begin.
    by_class
        Give each class's value, and not their average.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        The profiles' columns, ``time``, any ``class``, ``survival``, ``lower``, ``upper`` and
        ``extrapolated``.
    """
    question = Question(fit, profiles, times, start, by_class=by_class, options=options)
    return question.table("survival", _healthy)


def incidence(
    fit: Result,
    profiles: Profiles,
    times: ArrayLike | None,
    start: float | None = None,
    cause: str = ONSET,
    *,
    by_class: bool = False,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The cumulative incidence of a cause, with the others competing.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    profiles
        Covariates: a table, or values by column, such as ``{"CEP": [0, 1], "male": 0}``.
    times
        Where to evaluate each profile.
    start
        When the subject is healthy. By default, where the time scale or the baselines' knots begin.
    cause
        The event. With an illness-death outcome, ``"death"`` is death before onset.
    by_class
        Give each class's value, and not their average.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        The profiles' columns, ``time``, any ``class``, ``incidence``, ``lower``, ``upper`` and
        ``extrapolated``.
    """
    question = Question(fit, profiles, times, start, by_class=by_class, options=options)
    return question.table("incidence", functools.partial(_left_by, cause))


def healthy_years(
    fit: Result,
    profiles: Profiles,
    times: ArrayLike | None,
    start: float | None = None,
    *,
    by_class: bool = False,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The expected time alive and well between a start and each time.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    profiles
        Covariates: a table, or values by column, such as ``{"CEP": [0, 1], "male": 0}``.
    times
        Where to evaluate each profile.
    start
        When the subject is healthy. By default, where the time scale or the baselines' knots begin.
    by_class
        Give each class's value, and not their average.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        The profiles' columns, ``time``, any ``class``, ``years``, ``lower``, ``upper`` and
        ``extrapolated``.
    """
    question = Question(fit, profiles, times, start, by_class=by_class, options=options)
    return question.table("years", _years_healthy, Bounds(0.0, question.time - question.start))


def hazard(
    fit: Result,
    profiles: Profiles,
    times: ArrayLike | None,
    transition: str = ONSET,
    *,
    by_class: bool = False,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """A transition's hazard among those at risk of it at each time.

    Those ill at a time differ in how long they have been, so a semi-Markov hazard of death after
    onset is averaged over that.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    profiles
        Covariates: a table, or values by column, such as ``{"CEP": [0, 1], "male": 0}``.
    times
        Where to evaluate each profile.
    transition
        A cause, or ``"death_after_onset"``.
    by_class
        Give each class's value, and not their average.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        The profiles' columns, ``time``, any ``class``, ``hazard``, ``lower``, ``upper`` and
        ``extrapolated``.
    """
    question = Question(
        fit, profiles, times, by_class=by_class, options=options, rate_of=transition
    )
    return question.table("hazard", functools.partial(_rate, transition), POSITIVE)


def states(
    fit: Result,
    profiles: Profiles,
    times: ArrayLike | None,
    start: float | None = None,
    *,
    ill: bool = False,
    by_class: bool = False,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The probability of each state at each time.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    profiles
        Covariates: a table, or values by column, such as ``{"CEP": [0, 1], "male": 0}``.
    times
        Where to evaluate each profile.
    start
        When the subject is healthy. By default, where the time scale or the baselines' knots begin.
    ill
        Take the subject to be newly ill at the start.
    by_class
        Give each class's value, and not their average.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        ``state``, the profiles' columns, ``time``, any ``class``, ``probability``, ``lower``,
        ``upper`` and ``extrapolated``. The states are ``healthy`` and each cause; or, for an
        illness-death outcome, ``healthy``, ``ill``, ``dead_without_onset`` and
        ``dead_after_onset``.
    """
    follows = ILL if ill else EITHER
    question = Question(
        fit, profiles, times, start, by_class=by_class, options=options, follows=follows
    )
    if ill and (start is None or not fit.mixture.illness_death):
        raise ModelError("ill=True needs a start, and an illness-death model.")
    each: dict[str, Asked]
    if ill:
        each = {"ill": _still_ill, "dead_after_onset": _dead_since_onset}
    elif fit.mixture.illness_death:
        each = {
            "healthy": _healthy,
            "ill": _ill,
            "dead_without_onset": functools.partial(_left_by, DEATH),
            "dead_after_onset": _dead_after_onset,
        }
    else:
        causes = {cause: functools.partial(_left_by, cause) for cause in fit.mixture.exits}
        each = {"healthy": _healthy, **causes}
    tables = {state: question.table("probability", asked) for state, asked in each.items()}
    return stacked(tables, "state")


def hazard_ratios(fit: Result, level: float = 0.95) -> pd.DataFrame:
    """The hazard ratio of each covariate and, under proportional baselines, of each class.

    Classes are compared with the last. For class-specific baselines see `class_hazard_ratios`.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    level
        The intervals' coverage.

    Returns
    -------
    pandas.DataFrame
        ``transition``, ``term``, ``hazard_ratio``, ``lower`` and ``upper``.
    """
    transitions = mixture_of(fit).transitions.values()
    owners = {name: transition.name for transition in transitions for name in transition.log_ratios}
    terms = [(owner, name.removeprefix(f"{owner}.")) for name, owner in owners.items()]
    logs = fit.summary(level).loc[list(owners), ["estimate", "lower", "upper"]].to_numpy()
    table = pd.DataFrame(terms, columns=["transition", "term"])
    return tidy(table, "hazard_ratio", Estimates(*np.exp(logs).T))


def class_hazard_ratios(
    fit: Result,
    profiles: Profiles,
    times: ArrayLike | None,
    transition: str = ONSET,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """Each class's hazard over the last class's, at each time.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    profiles
        Covariates: a table, or values by column, such as ``{"CEP": [0, 1], "male": 0}``.
    times
        Where to evaluate each profile.
    transition
        A cause, or ``"death_after_onset"``.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        The profiles' columns, ``time``, ``class``, ``hazard_ratio``, ``lower``, ``upper`` and
        ``extrapolated``.
    """
    question = Question(fit, profiles, times, by_class=True, options=options, rate_of=transition)
    if fit.mixture.n_classes < 2:
        raise ModelError("Ratios between classes need a model with several.")
    own = fit.mixture.transitions.get(transition)
    if own is not None and not own.hazard.semi_markov:  # the effects that classes share cancel
        question.profiles.used &= set(columns_of(own.hazard.by_class))
    ratios = question.estimates(AGAINST_LAST_CLASS, functools.partial(_rate, transition), POSITIVE)
    table = tidy(
        question.profiles.table,
        "hazard_ratio",
        ratios,
        **{"class": range(1, fit.mixture.n_classes)},
    )
    by_class = question.extrapolated().reshape(len(question.time), -1)
    return table.assign(extrapolated=(by_class[:, :-1] | by_class[:, -1:]).ravel())


def _healthy(histories: Histories, start: np.ndarray, time: np.ndarray) -> Ratio:
    return Ratio(given=(histories.healthy(start),), added=(histories.healthy(time),))


def _years_healthy(histories: Histories, start: np.ndarray, time: np.ndarray) -> Ratio:
    return Ratio(given=(histories.healthy(start),), added=(histories.healthy_during(start, time),))


def _left_by(cause: str, histories: Histories, start: np.ndarray, time: np.ndarray) -> Ratio:
    return histories.leaving(start, time, cause)


def _ill(histories: Histories, start: np.ndarray, time: np.ndarray) -> Ratio:
    return Ratio(given=(histories.healthy(start),), added=(histories.ill(start, time),))


def _dead_after_onset(histories: Histories, start: np.ndarray, time: np.ndarray) -> Ratio:
    return histories.leaving(start, time, ONSET)._replace(subtracted=(histories.ill(start, time),))


def _still_ill(histories: Histories, onset: np.ndarray, time: np.ndarray) -> Ratio:
    newly_ill = histories.ill_since(onset, onset)
    return Ratio(given=(newly_ill,), added=(histories.ill_since(onset, time),))


def _dead_since_onset(histories: Histories, onset: np.ndarray, time: np.ndarray) -> Ratio:
    alive = _still_ill(histories, onset, time)
    return Ratio(given=alive.given, added=alive.given, subtracted=alive.added)


def _rate(transition: str, histories: Histories, start: np.ndarray, time: np.ndarray) -> Ratio:
    if transition != DEATH_AFTER_ONSET or not histories.mixture.illness_death:
        return Ratio(
            given=(histories.healthy(time),), added=(histories.leaves_at(time, transition),)
        )
    time = np.maximum(time, start + 1e-9)  # at the very start, nobody is ill yet
    return Ratio(
        given=(histories.ill(start, time),), added=(histories.ill(start, time, dies=True),)
    )
