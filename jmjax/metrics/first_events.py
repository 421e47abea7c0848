"""A cohort's outcome as each subject's first event, which is what the measures score."""

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.data.outcomes import Events, IllnessDeath
from jmjax.errors import ModelError, suggestion
from jmjax.models.binding import check_cohort
from jmjax.models.transitions import events_of

DEATH_GAP_IN_YEARS = 2.0
MOST_YEARS_TO_DIAGNOSIS = 10.0  # a longer usual wait for the next visit is in months or days


def outcomes(cohort: Cohort, death_gap: float | None = None) -> pd.DataFrame:
    """Each subject's first event or censoring, in the form that the measures take.

    An illness-death outcome becomes: onset (1) in the middle of its interval; death (2), if under
    `death_gap` after the last healthy visit; and otherwise censoring at that visit.

    Parameters
    ----------
    cohort
        One with an outcome.
    death_gap
        It is 2 unless given, and must be given if time is plainly not in years.

    Returns
    -------
    pandas.DataFrame
        ``id``, ``entry``, ``time`` and ``status``, which is 0 for censored, or else the cause's
        place in the outcome's causes. A cohort with sampling weights or counts adds
        ``sampling_weight`` or ``n_identical``.
    """
    check_cohort(cohort)
    events = events_of(cohort)
    time = events.end
    status = events.cause
    if isinstance(cohort.columns.outcome, IllnessDeath):
        if death_gap is None:
            death_gap = _usual_death_gap(events)
        fell_ill = events.cause == 1
        died_soon = events.died & (events.end - events.last_healthy < death_gap)
        midpoint = (events.last_healthy + events.left) / 2
        time = np.select([fell_ill, died_soon], [midpoint, events.end], default=events.last_healthy)
        status = np.select([fell_ill, died_soon], [1, 2], default=0)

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


def status_code(cohort: Cohort, cause: str) -> int:
    """The status that `outcomes` gives to a cause.

    Parameters
    ----------
    cohort
        One with an outcome.
    cause
        The name of one of its causes.

    Returns
    -------
    int
        The cause's place among them, from 1.
    """
    events_of(cohort)  # refuses a cohort with no outcome
    exits = getattr(cohort.columns.outcome, "exits", ())
    if cause not in exits:
        raise ModelError(f"The outcome has no cause {cause!r}. {suggestion(cause, exits)}")
    return exits.index(cause) + 1
