"""Hazards, survival, incidence and state probabilities for covariate profiles.

`profiles` is a table, or values by column, with one row for each profile. Results are averaged
over the classes or change points of those healthy at `start`, unless `by_class`. By default
`start` is where the time scale, or the baselines' knots, begin.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jmjax.data.outcomes import DEATH, DEATH_AFTER_ONSET, ONSET
from jmjax.errors import ModelError
from jmjax.numerics.blocks import Tree
from jmjax.predictions import inputs
from jmjax.predictions.inputs import Profiles
from jmjax.predictions.intervals import POSITIVE, PROBABILITY, evaluate, mixture_of, tidy
from jmjax.predictions.probabilities import AGAINST_LAST_CLASS, EACH_CLASS, MARGINAL, Histories
from jmjax.results.base import Result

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
    return _table(fit, profiles, times, start, by_class, options, "survival", _healthy)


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
    return _table(fit, profiles, times, start, by_class, options, "incidence", _left_by(cause))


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

    def sets(histories: Histories, low: np.ndarray, time: np.ndarray) -> Tree:
        return {"add": [histories.healthy_during(low, time)]}

    return _table(fit, profiles, times, start, by_class, options, "years", sets, POSITIVE)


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
    return _table(
        fit, profiles, times, None, by_class, options, "hazard", _rate(transition), POSITIVE
    )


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
    mixture = mixture_of(fit)
    each: dict[str, Sets] = {"healthy": _healthy, **{x: _left_by(x) for x in mixture.exits}}
    if ill and (start is None or not mixture.illness_death):
        raise ModelError("ill=True needs a start, and an illness-death model.")
    if ill:
        each = {
            "ill": lambda h, low, time: {
                "add": [h.ill_since(low, time)],
                "given": [h.ill_since(low, low)],
            },
            "dead_after_onset": lambda h, low, time: {
                "add": [h.ill_since(low, low)],
                "subtract": [h.ill_since(low, time)],
                "given": [h.ill_since(low, low)],
            },
        }
    elif mixture.illness_death:
        each = {
            "healthy": _healthy,
            "ill": lambda h, low, time: {"add": [h.ill(low, time)]},
            "dead_without_onset": _left_by(DEATH),
            "dead_after_onset": lambda h, low, time: (
                h.leaves_between(low, time, ONSET) | {"subtract": [h.ill(low, time)]}
            ),
        }
    tables = {
        x: _table(fit, profiles, times, start, by_class, options, "probability", y)
        for x, y in each.items()
    }
    return pd.concat(tables, names=["state"]).reset_index(0).reset_index(drop=True)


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
    if getattr(mixture_of(fit).model, "classes", 1) < 2:
        raise ModelError("Ratios between classes need a model with several.")
    sets = _rate(transition)
    return _table(fit, profiles, times, None, True, options, "hazard_ratio", sets, POSITIVE)


def _healthy(histories: Histories, start: np.ndarray, time: np.ndarray) -> Tree:
    return {"add": [histories.healthy(time)]}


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


def _table(
    fit: Result,
    profiles: Profiles,
    times: Any,
    start: float | None,
    by_class: bool,
    options: dict[str, Any],
    name: str,
    sets: Sets,
    bounds: tuple[float, float] = PROBABILITY,
) -> pd.DataFrame:
    mixture = mixture_of(fit)
    grid = inputs.Grid(mixture, profiles, time=times)
    time, classes = grid["time"], inputs.class_numbers(mixture, by_class)
    low = np.minimum(mixture.entry_times(np.array([min(0.0, fit.sample.time_range[0])])), time)
    if start is not None:
        low = 0 * time + inputs.times_of(start, "start")[0]
    if (time < low).any() or (mixture.on_log_scale and (low < 0).any()):
        raise ModelError(
            f"The times must not be before the start, nor before 0; got {time.min():g}."
        )
    histories = Histories(fit, (time - low).max())
    arrays = {"given": [histories.healthy(low)], "time": inputs.as_rows(time)} | sets(
        histories, low, time
    )
    rows = inputs.without_visits(mixture.subject_arrays(grid.source) | arrays, len(time))
    quantity = EACH_CLASS if by_class else MARGINAL
    if name == "hazard_ratio":
        quantity, classes = AGAINST_LAST_CLASS, {"class": classes["class"][:-1]}
    table = tidy(grid.table, name, evaluate(fit, quantity, rows, options, bounds), **classes)
    return table.assign(extrapolated=inputs.extrapolated(fit, table["time"].to_numpy()))
