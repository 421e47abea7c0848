"""`jm.simulate`: from its arguments to a model, its parameters and a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from jmjax.data.codes import checked_genuine
from jmjax.data.cohort import Cohort, Columns
from jmjax.data.columns import as_pandas, complete, numbers
from jmjax.data.names import matching, missing_column
from jmjax.data.outcomes import (
    DEATH_AFTER_ONSET,
    IllnessDeath,
    RightCensored,
    common_entry,
    entry_column,
)
from jmjax.errors import DataError, ModelError
from jmjax.limits import check_limit
from jmjax.links import Link, Ordinal
from jmjax.models.binding import Model, bind, learn
from jmjax.numerics.compiling import numerical
from jmjax.results.base import Result
from jmjax.simulation import plans
from jmjax.simulation.draws import Drawer
from jmjax.simulation.plans import Plan
from jmjax.simulation.recording import Derive, Study, as_cohort, record

Given: TypeAlias = pd.DataFrame | Cohort | int | None


@numerical
def simulate(
    source: Model | Result,
    subjects: pd.DataFrame | Cohort | int | None = None,
    *,
    params: Mapping[str, float] | None = None,
    schedule: Sequence[float] | None = None,
    dropout: float | Sequence[float] = 0.0,
    follow_up: float | None = None,
    missing: float = 0.0,
    exact_onset: bool = False,
    select: bool = False,
    derive: Derive | None = None,
    time: str = "age",
    entry: str = "entry",
    seed: int | Sequence[int] | np.random.Generator | None = 0,
) -> Cohort:
    """Draw a cohort from a fit, or from a model at given parameters.

    Parameters
    ----------
    source
        A fit or posterior, or a model. A model needs `params`, and knots by position.
    subjects
        A table of covariates and entry times, a cohort to imitate, or a number of subjects to
        draw from a fit's own. By default, the fitted cohort.
    params
        Values by name. For a fit they replace its estimates.
    schedule
        The visits' times since entry. Without it, a cohort's own visits are used, and carried
        on past the events that cut them short.
    dropout
        With a `schedule`, the probability of leaving after each visit but the last.
    follow_up
        With a `schedule`, for how long events are known, even of those who left. By default,
        deaths in an illness-death outcome are known until the last visit due, and other events
        until the last visit attended.
    missing
        The probability that a score is missing at a visit.
    exact_onset
        In an illness-death outcome, record onset when it happens and not at the next visit.
    select
        Leave out those who turn out ill or dead before entry, rather than draw them again.
    derive
        A function that adds to a table of visits any columns made from time, such as
        ``lambda x: x.assign(t=(x.age - 65) / 10)``.
    time, entry
        For a model, the names of the time and entry columns. With no such column, entry is at 0.
    seed
        The same seed gives the same cohort.

    Returns
    -------
    Cohort
        Its `subjects` also hold the hidden truth: ``true_class`` or ``true_changepoint``, and
        ``true_onset`` and ``true_death``, which are missing if after follow-up.
    """
    if not 0 <= missing < 1:
        raise ModelError(f"missing must be a probability under 1, not {missing!r}.")
    if not isinstance(source, Result | Model):
        raise ModelError(f"Simulate from a fit or a model, not {type(source).__name__}.")
    random = np.random.default_rng(seed)
    subjects = _subjects(source, as_pandas(subjects), random)

    if isinstance(source, Result):
        mixture = source.mixture
    elif isinstance(subjects, Cohort):
        mixture = bind(source, subjects)
    elif params is None:
        raise ModelError("To simulate from a model, give params= by name, and a table of subjects.")
    else:
        mixture = None  # it is learnt from the plan
    model = source.model if isinstance(source, Result) else source

    table = _table(subjects)
    if mixture is None:
        columns = _for_simulation(_columns(model, time, entry if entry in table else None), time)
    else:
        columns = _for_simulation(mixture.columns, time)

    if schedule is not None:
        start = _entry_times(table, columns, entry)
        if follow_up is None and isinstance(columns.outcome, IllnessDeath):
            follow_up = max(schedule, default=0)
        table = table.reset_index(drop=True)
        plan = plans.on_schedule(table, start, schedule, dropout, follow_up, random)
    elif isinstance(subjects, Cohort) and mixture is not None:
        plan = plans.like(subjects, [] if derive else list(mixture.time_varying), random)
    else:
        raise ModelError("Give the times of the visits since entry, as in schedule=[0, 2, 4, 6].")

    if mixture is None:
        model = model.with_links(model.links)  # made-up scores must not choose a link
        mixture = learn(model, _mock_cohort(model, columns, plan, derive))
    values = dict(source.params) if isinstance(source, Result) else {}
    values |= {} if params is None else dict(params)
    drawer = Drawer(mixture, mixture.pack(values), random)
    return record(drawer, plan, Study(columns, missing, exact_onset, select, derive))


def _subjects(source: Model | Result, given: Given, random: np.random.Generator) -> Given:
    """The subjects as given, or else a fit's own. A cohort gets a row for each one counted."""
    if isinstance(source, Result) and not isinstance(given, pd.DataFrame | Cohort):
        cohort = source.training_cohort()
        if given is not None:
            check_limit("subjects", given, "Simulate several cohorts.")
            cohort = cohort.resample(_drawn_by_weight(cohort, given, random))
            cohort.weights = None
        given = cohort
    return given.expanded() if isinstance(given, Cohort) else given


def _table(subjects: Given) -> pd.DataFrame:
    table = subjects.subjects if isinstance(subjects, Cohort) else subjects
    if isinstance(table, int | np.integer):
        check_limit("subjects", table, "Simulate several cohorts.")
        table = pd.DataFrame(index=range(table))
    if not isinstance(table, pd.DataFrame) or not len(table):
        raise DataError(
            "subjects must be a table with a row for each subject, a Cohort or a number."
        )
    return table


def _drawn_by_weight(cohort: Cohort, count: int, random: np.random.Generator) -> np.ndarray:
    """The positions of subjects drawn from the population that a cohort stands for."""
    if cohort.weights is None:
        return random.integers(len(cohort), size=count)
    return random.choice(len(cohort), count, p=cohort.weights / cohort.weights.sum())


def _for_simulation(columns: Columns, time: str) -> Columns:
    """The columns of a simulated cohort, whose times are right however odd they look."""
    outcome, time = columns.outcome, columns.time or time
    if outcome is not None and outcome.entry is None:
        outcome = replace(outcome, entry=0)
    times = [time, *(outcome.time_columns if outcome else [])]
    genuine = {**columns.genuine, **dict.fromkeys(times, True)}
    return Columns(columns.id or "id", time, outcome, genuine=checked_genuine(genuine))


def _entry_times(table: pd.DataFrame, columns: Columns, entry: str) -> np.ndarray:
    name = entry_column(columns.outcome) if columns.outcome else matching(entry, table)
    if name is None:
        return np.full(len(table), common_entry(columns.outcome))
    if matching(name, table) is None:
        raise missing_column(name, table)
    return numbers(complete(table[matching(name, table)], table.index), table.index)


def _columns(model: Model, time: str, entry: str | None) -> Columns:
    names = model.transitions
    if DEATH_AFTER_ONSET in names:
        return Columns("id", time, IllnessDeath("last_healthy", "diagnosis", "end", "died", entry))
    return Columns(
        "id",
        time,
        RightCensored("end", "status", entry, dict(enumerate(names, 1))) if names else None,
    )


def _mock_range(low: float, high: float) -> tuple[float, float]:
    """A link's whole range if it is finite, and else some scores inside it."""
    if np.isfinite([low, high]).all():
        return low, high
    if np.isfinite(high):
        return high - 2, high - 1
    return (low + 1, low + 2) if np.isfinite(low) else (0, 1)


def _mock_scores(name: str, link: Link, count: int) -> np.ndarray:
    """Scores from which a link learns only what the user stated."""
    spaced = np.linspace(*_mock_range(*link.stated_bounds()), count)
    if link.has_density:
        return spaced
    if (levels := link.named_levels or link.stated_levels()) is not None:
        if isinstance(link, Ordinal) and count < len(levels):
            raise ModelError(f"Simulate at least as many visits as {name} has levels.")
        return np.array(levels, object)[np.arange(count) * len(levels) // count]
    if np.isinf(link.stated_bounds()).any():
        raise ModelError(f"To simulate from a model, give the link of {name} its levels=[...].")
    return spaced.round().clip(np.ceil(spaced[0]), np.floor(spaced[-1]))


def _mock_cohort(model: Model, columns: Columns, plan: Plan, derive: Derive | None) -> Cohort:
    """Placeholder scores and events on the plan, from which a model can learn its formulas."""
    curves = {name: link.continuous for name, link in model.links.items()}
    for name, part in (*curves.items(), *model.proportional_hazards.items()):
        if isinstance(getattr(part, "knots", None), int):
            raise ModelError(f"To simulate from a model, give the knots of {name} by position.")
    planned, outcome = as_cohort(columns, plan, derive), columns.outcome
    visits, subjects = planned.visits, planned.subjects
    for name, link in model.links.items():
        visits[name] = _mock_scores(name, link, len(visits))
    turn, middle = np.arange(len(subjects)), (plan.entry + plan.end) / 2
    if isinstance(outcome, IllnessDeath):
        diagnosis = np.where(turn % 2, middle, np.nan)
        subjects = subjects.assign(
            last_healthy=plan.entry, diagnosis=diagnosis, end=plan.end, died=1
        )
    elif outcome is not None:
        subjects = subjects.assign(end=plan.end, status=turn % len(outcome.causes) + 1)
    subjects = subjects.drop(columns=[x for x in visits if x in subjects and x != columns.id])
    return Cohort(
        visits,
        subjects,
        id=columns.id,
        time=columns.time,
        outcome=outcome,
        keep_late_scores=True,
        genuine=columns.genuine,
    )
