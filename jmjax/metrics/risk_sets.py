"""From tables of risks and outcomes to the subjects at risk at each landmark."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jmjax.errors import DataError
from jmjax.metrics.inputs import check_horizon, check_probabilities, refuse
from jmjax.metrics.plausibility import warn_of_two_units
from jmjax.metrics.tables import LinedUp, Occasion, Outcomes, Risks, line_up
from jmjax.metrics.window import Window
from jmjax.predictions.inputs import ROUNDING


@dataclass(frozen=True)
class RiskSet:
    """The subjects who are under observation and free of every event at a landmark.

    Attributes
    ----------
    occasion
        The landmark, and the horizon.
    at_risk
        A mask over the outcomes' rows.
    window
        These subjects' outcomes from the landmark to the horizon.
    risks
        What each model predicted for them.
    """

    occasion: Occasion
    at_risk: np.ndarray
    window: Window
    risks: dict[str, np.ndarray]


def risk_sets(
    risks: Mapping[str, pd.DataFrame],
    outcomes: Outcomes,
    cause: int,
    *,
    occasions: Iterable[Occasion] | None = None,
    since_entry: bool = False,
    check_units: bool = True,
) -> Iterator[RiskSet]:
    """Find who is at risk on each occasion, and what each model predicted for them.

    Parameters
    ----------
    risks, cause
        As in `landmark_accuracy`.
    outcomes
        A row for each subject.
    occasions
        By default, all that any model has.
    since_entry
        Count landmarks from entry, whatever the tables' ``start`` says.
    check_units
        Warn if a horizon seems to be in another unit than the times.

    Yields
    ------
    RiskSet
        In order of horizon, and then of landmark.
    """
    lined_up = line_up(risks, outcomes)
    if occasions is None:
        for model, by_occasion in lined_up.by_model.items():
            if not by_occasion:
                raise DataError(f"The table of model {model!r} has no rows.")
        occasions = set().union(*lined_up.by_model.values())

    for occasion in sorted(set(occasions)):
        check_horizon(occasion.horizon)
        risk_set = _risk_set(lined_up, occasion, cause, since_entry)
        if check_units:
            for risk in risk_set.risks.values():
                warn_of_two_units(risk_set.window, risk, stacklevel=4)
        yield risk_set


def _risk_set(lined_up: LinedUp, occasion: Occasion, cause: int, since_entry: bool) -> RiskSet:
    outcomes = lined_up.outcomes
    predicted = {
        model: by_occasion.get(occasion) or Risks.missing(len(outcomes.ids))
        for model, by_occasion in lined_up.by_model.items()
    }

    starts = np.stack([risks.start for risks in predicted.values()])
    if since_entry:
        starts[:] = outcomes.entry + occasion.landmark
    start = _common_start(starts, occasion.landmark, outcomes.entry)
    tolerance = ROUNDING * (np.abs(start).max() + occasion.horizon)
    disagree = (np.abs(starts - start) > tolerance).any(axis=0)
    refuse(disagree, f"The models' start columns disagree at {occasion}", outcomes.ids)

    has_entered = outcomes.entry <= start + tolerance
    is_event_free = start + tolerance < outcomes.time
    at_risk = has_entered & is_event_free

    ids = outcomes.ids[at_risk]
    own_risks = {model: risks.risk[at_risk] for model, risks in predicted.items()}
    for model, risk in own_risks.items():
        problem = f"Model {model!r} has no risk for subjects who are at risk at {occasion}"
        refuse(np.isnan(risk), problem, ids)
        check_probabilities(risk, f"The risk of model {model!r} at {occasion}", ids)

    # The horizon goes last among the times, since an event may be tied with it too.
    time_left = (outcomes.time - start)[at_risk]
    tied = _restore_ties(np.append(time_left, occasion.horizon), tolerance)
    window = Window(
        time=tied[:-1],
        status=outcomes.status[at_risk],
        horizon=tied[-1],
        cause=cause,
        weights=outcomes.weights.take(at_risk),
    )
    return RiskSet(occasion, at_risk, window, own_risks)


def _common_start(starts: np.ndarray, landmark: float, entry: np.ndarray) -> np.ndarray:
    """Each subject's start from any model that gives it.

    Subjects with no row need one too, or a missing risk would pass unseen. Theirs is counted
    from entry if the others' starts are not simply the landmark.
    """
    start = np.fmax.reduce(starts)
    given = ~np.isnan(start)
    from_entry = (start[given] != landmark).any()
    return np.where(given, start, entry + landmark if from_entry else landmark)


def _restore_ties(times: np.ndarray, tolerance: float) -> np.ndarray:
    """Give one value to times that differ only by rounding."""
    order = np.argsort(times)
    ascending = times[order]
    is_new = np.diff(ascending, prepend=-np.inf) > tolerance
    tied = np.empty_like(times)
    tied[order] = ascending[is_new][np.cumsum(is_new) - 1]
    return tied
