"""Hazards, survival, incidence and state probabilities for covariate profiles.

`profiles` is a table, or values by column, with one row for each profile. Results are averaged
over the classes or change points of those healthy at `start`, unless `by_class`. By default
`start` is where the time scale, or the baselines' knots, begin.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jmjax.data.formulas import columns_of
from jmjax.data.outcomes import DEATH, DEATH_AFTER_ONSET, ONSET, common_entry
from jmjax.errors import ModelError
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.mixture import Mixture
from jmjax.numerics.blocks import Tree
from jmjax.predictions import extrapolation, inputs
from jmjax.predictions.intervals import POSITIVE, PROBABILITY, evaluate, mixture_of, stacked, tidy
from jmjax.predictions.probabilities import AGAINST_LAST_CLASS, EACH_CLASS, MARGINAL, Histories
from jmjax.predictions.profiles import Grid, Profiles
from jmjax.results.base import Result
from jmjax.results.seen import HEALTHY, ILL, Seen

Sets = Callable[[Histories, np.ndarray, np.ndarray], Tree]  # from the start and the time


def survival(
    fit: Result,
    profiles: Profiles,
    times: Any,
    start: float | None = None,
    *,
    by_class: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The probability of being alive and well, in the column ``survival``."""
    return _Request(fit, profiles, times, start, by_class, options).table("survival", _healthy)


def incidence(
    fit: Result,
    profiles: Profiles,
    times: Any,
    start: float | None = None,
    cause: str = ONSET,
    *,
    by_class: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The cumulative incidence of a cause, with the others competing, in ``incidence``."""
    request = _Request(fit, profiles, times, start, by_class, options)
    return request.table("incidence", _left_by(cause))


def healthy_years(
    fit: Result,
    profiles: Profiles,
    times: Any,
    start: float | None = None,
    *,
    by_class: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The expected time alive and well between `start` and each time, in ``years``."""
    request = _Request(fit, profiles, times, start, by_class, options)
    return request.table("years", _years_healthy, (0.0, request.time - request.start))


def hazard(
    fit: Result,
    profiles: Profiles,
    times: Any,
    transition: str = ONSET,
    *,
    by_class: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """A transition's hazard among those at risk of it at each time, in ``hazard``.

    Those ill at a time differ in how long they have been, so a semi-Markov hazard of death after
    onset is averaged over that.
    """
    request = _Request(fit, profiles, times, None, by_class, options, rate_of=transition)
    return request.table("hazard", _rate(transition), POSITIVE)


def states(
    fit: Result,
    profiles: Profiles,
    times: Any,
    start: float | None = None,
    *,
    ill: bool = False,
    by_class: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The ``probability`` of each ``state``, for someone healthy at `start`, or newly `ill` then.

    The states are ``healthy`` and each cause; or, for an illness-death outcome, ``healthy``,
    ``ill``, ``dead_without_onset`` and ``dead_after_onset``.
    """
    request = _Request(fit, profiles, times, start, by_class, options, ILL if ill else "either")
    if ill and (start is None or not fit.mixture.illness_death):
        raise ModelError("ill=True needs a start, and an illness-death model.")
    each: dict[str, Sets] = {"healthy": _healthy, **{x: _left_by(x) for x in fit.mixture.exits}}
    if ill:
        each = {"ill": _still_ill, "dead_after_onset": _dead_since_onset}
    elif fit.mixture.illness_death:
        each = {
            "healthy": _healthy,
            "ill": _ill,
            "dead_without_onset": _left_by(DEATH),
            "dead_after_onset": _dead_after_onset,
        }
    return stacked({x: request.table("probability", sets) for x, sets in each.items()}, "state")


def hazard_ratios(fit: Result, level: float = 0.95) -> pd.DataFrame:
    """The ``hazard_ratio`` of each covariate and, under proportional baselines, of each class.

    Classes are compared with the last. For class-specific baselines see `class_hazard_ratios`.
    """
    mixture, summary = mixture_of(fit), fit.summary(level)
    labels = [
        (name, label)
        for name in mixture.transitions
        for part in ("effects", "class")
        for label in mixture.naming.labels[f"{name}/{part}"].ravel()
        if label is not None
    ]
    names = {label: (name, label.removeprefix(f"{name}.")) for name, label in labels}
    table = pd.DataFrame(list(names.values()), columns=["transition", "term"])
    ratios = np.exp(summary.loc[list(names), ["estimate", "lower", "upper"]].to_numpy())
    return tidy(table, "hazard_ratio", ratios.T[:, None])


def class_hazard_ratios(
    fit: Result, profiles: Profiles, times: Any, transition: str = ONSET, **options: Any
) -> pd.DataFrame:
    """Each ``class``'s hazard over the last class's at each time, in ``hazard_ratio``."""
    request = _Request(fit, profiles, times, None, True, options, rate_of=transition)
    if fit.model.classes < 2:
        raise ModelError("Ratios between classes need a model with several.")
    request.quantity, request.classes["class"] = AGAINST_LAST_CLASS, request.classes["class"][:-1]
    own = fit.model.hazards.get(transition)
    if own is not None and not own.semi_markov:  # the effects that classes share cancel
        request.grid.used &= set(columns_of(own.by_class))
    return request.table("hazard_ratio", _rate(transition), POSITIVE)


def _healthy(histories: Histories, start: np.ndarray, time: np.ndarray) -> Tree:
    return {"add": [histories.healthy(time)]}


def _years_healthy(histories: Histories, start: np.ndarray, time: np.ndarray) -> Tree:
    return {"add": [histories.healthy_during(start, time)]}


def _ill(histories: Histories, start: np.ndarray, time: np.ndarray) -> Tree:
    return {"add": [histories.ill(start, time)]}


def _dead_after_onset(histories: Histories, start: np.ndarray, time: np.ndarray) -> Tree:
    return histories.leaves_between(start, time, ONSET) | {"subtract": [histories.ill(start, time)]}


def _still_ill(histories: Histories, onset: np.ndarray, time: np.ndarray) -> Tree:
    return {"add": [histories.ill_since(onset, time)], "given": [histories.ill_since(onset, onset)]}


def _dead_since_onset(histories: Histories, onset: np.ndarray, time: np.ndarray) -> Tree:
    alive = _still_ill(histories, onset, time)
    return alive | {"add": alive["given"], "subtract": alive["add"]}


def _left_by(cause: str) -> Sets:
    return lambda histories, start, time: histories.leaves_between(start, time, cause)


def _rate(transition: str) -> Sets:
    def sets(histories: Histories, start: np.ndarray, time: np.ndarray) -> Tree:
        if transition == DEATH_AFTER_ONSET and histories.mixture.illness_death:
            time = np.maximum(time, start + 1e-9)
            return {
                "add": [histories.ill(start, time, True)],
                "given": [histories.ill(start, time)],
            }
        return {"add": [histories.leaves_at(time, transition)], "given": [histories.healthy(time)]}

    return sets


class _Request:
    """Profiles at some times, for someone in a state at a start.

    `follows` is the state that the quantity follows subjects in: healthy, ill, or either. A
    hazard, which has no start, names its transition in `rate_of`.
    """

    def __init__(
        self,
        fit: Result,
        profiles: Profiles,
        times: Any,
        start: float | None,
        by_class: bool,
        options: dict[str, Any],
        follows: str = HEALTHY,
        rate_of: str | None = None,
    ) -> None:
        mixture = mixture_of(fit)
        self.fit, self.options, self.is_rate = fit, options, rate_of is not None
        self.follows = ILL if rate_of == DEATH_AFTER_ONSET else follows
        self.classes = inputs.class_numbers(mixture, by_class)
        self.quantity = EACH_CLASS if by_class else MARGINAL
        used = _covariates_used(mixture, by_class, self.follows, rate_of)
        self.grid = Grid(fit, profiles, used, time=times)
        self.time = self.grid["time"]
        if start is None:
            earliest = common_entry(mixture.columns.outcome) or min(0.0, fit.sample.time_range[0])
            self.start = np.minimum(mixture.entry_times(np.array([earliest])), self.time)
        else:
            self.start = np.full(len(self.time), inputs.one_time(start, "start"))
        if (self.time < self.start).any():
            raise ModelError(f"The times must not be before the start; got {self.time.min():g}.")
        if mixture.on_log_scale and (first := self.start.min()) < 0:
            raise ModelError(f"The model's time scale starts at 0; got {first:g}.")

    def table(self, name: str, sets: Sets, bounds: tuple[Any, Any] = PROBABILITY) -> pd.DataFrame:
        """The ratio of some sets of histories, in the column `name`."""
        fit, start, time, source = self.fit, self.start, self.time, self.grid.source
        histories = Histories(fit, (time - start).max())
        arrays = fit.mixture.subject_arrays(source) | {"time": inputs.as_rows(time)}
        arrays |= {"given": [histories.healthy(start)]} | sets(histories, start, time)
        rows = inputs.without_visits(arrays, len(time))
        values = evaluate(fit, self.quantity, rows, self.options, bounds)

        def unseen(seen: Seen) -> np.ndarray:
            times = [time] if self.is_rate else [start, time]
            state = ILL if self.follows == ILL else HEALTHY
            beyond = extrapolation.unseen_follow_up(seen, *times, state=state)
            return beyond | extrapolation.unseen_covariates(seen, source, self.grid.used)

        marks = extrapolation.by_profile(fit, unseen, by_class=bool(self.classes))
        if self.quantity is AGAINST_LAST_CLASS:
            each = marks.reshape(len(time), -1)
            marks = (each[:, :-1] | each[:, -1:]).ravel()
        return tidy(self.grid.table, name, values, **self.classes).assign(extrapolated=marks)


def _covariates_used(
    mixture: Mixture, by_class: bool, follows: str, rate_of: str | None
) -> set[str]:
    """The covariates that a quantity depends on."""
    # Over several components, who is still at risk depends on every way to leave health.
    has_components = mixture.n_classes > 1 or isinstance(mixture.model, ChangePointModel)
    is_mixed = has_components and not by_class
    averages_onsets = rate_of == DEATH_AFTER_ONSET and mixture.semi_markov
    if rate_of is not None and not (is_mixed or averages_onsets):
        transitions = [rate_of]
    elif follows == ILL and not (is_mixed or averages_onsets):
        transitions = [DEATH_AFTER_ONSET]
    else:
        transitions = [*mixture.exits, *[DEATH_AFTER_ONSET] * (follows != HEALTHY)]
    return mixture.covariates_of(mixing=is_mixed, transitions=transitions)
