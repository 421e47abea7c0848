"""From tables of risks and outcomes to the sample at risk at each landmark."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jmjax.errors import DataError
from jmjax.metrics.inputs import check_horizon, check_probabilities, refuse
from jmjax.metrics.plausibility import warn_of_two_units
from jmjax.metrics.tables import Outcomes, line_up
from jmjax.metrics.window import Window
from jmjax.predictions.inputs import ROUNDING


@dataclass(frozen=True)
class Sample:
    """Those at risk at a landmark: a mask over the outcomes' rows, and each model's risks."""

    landmark: float
    horizon: float
    at_risk: np.ndarray
    window: Window
    risks: dict[str, np.ndarray]


def landmark_samples(
    risks: Mapping[str, pd.DataFrame],
    outcomes: Outcomes,
    cause: int,
    windows: Iterable[tuple[float, float]] | None = None,
    since_entry: bool = False,
    check_units: bool = True,
) -> Iterator[Sample]:
    """A sample for each (horizon, landmark) of `windows`, or else for each that any model has.

    With `since_entry`, landmarks count from entry whatever the tables' ``start`` says.
    """
    by_model, outcomes = line_up(risks, outcomes)
    ids, entry, time = outcomes.ids, outcomes.entry, outcomes.time
    absent = np.full((2, len(ids)), np.nan)

    if windows is None:
        if empty := [model for model, by_window in by_model.items() if not by_window]:
            raise DataError(f"The table of model {empty[0]!r} has no rows.")
        windows = set().union(*by_model.values())

    for horizon, landmark in sorted(set(windows)):
        check_horizon(horizon)
        place = f"at landmark {landmark:g}, horizon {horizon:g}"
        starts, values = np.stack(
            [by_window.get((horizon, landmark), absent) for by_window in by_model.values()], axis=1
        )
        if since_entry:
            starts[:] = entry + landmark
        start = _common_start(starts, landmark, entry)
        tolerance = ROUNDING * (np.abs(start).max() + horizon)
        disagree = (np.abs(starts - start) > tolerance).any(axis=0)
        refuse(disagree, f"The models' start columns disagree {place}", ids)

        at_risk = (entry <= start + tolerance) & (start + tolerance < time)
        sample_ids = ids[at_risk]
        sample_risks = dict(zip(risks, values[:, at_risk], strict=True))
        for model, risk in sample_risks.items():
            problem = f"Model {model!r} has no risk for subjects who are at risk {place}"
            refuse(np.isnan(risk), problem, sample_ids)
            check_probabilities(risk, f"The risk of model {model!r} {place}", sample_ids)

        residual = _restore_ties(np.append((time - start)[at_risk], horizon), tolerance)
        weights = outcomes.weights.take(at_risk)
        window = Window(residual[:-1], outcomes.status[at_risk], residual[-1], cause, weights)
        if check_units:
            for risk in sample_risks.values():
                warn_of_two_units(window, risk, stacklevel=4)
        yield Sample(landmark, horizon, at_risk, window, sample_risks)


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
