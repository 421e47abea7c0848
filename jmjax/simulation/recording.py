"""From a plan and the draws to the tables that a study would have."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort, Columns
from jmjax.data.outcomes import DEATH, DEATH_AFTER_ONSET, ONSET, IllnessDeath, RightCensored
from jmjax.errors import ModelError
from jmjax.models import rows
from jmjax.simulation.draws import Drawer, Entrants, Subjects, take
from jmjax.simulation.plans import Plan

Derive = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True)
class Study:
    """How a study records what happens. The fields are `jm.simulate`'s arguments."""

    columns: Columns
    missing: float
    exact_onset: bool
    select: bool
    derive: Derive | None


class _Recorded(NamedTuple):
    """Columns for the table of subjects, and the time after which each has no more visits."""

    columns: dict[str, np.ndarray]
    last_visit: np.ndarray


def record(drawer: Drawer, plan: Plan, study: Study) -> Cohort:
    """Draw what happens to the plan's subjects, and keep what the study would see of it."""
    mixture = drawer.mixture
    invited = as_cohort(study.columns, plan, study.derive)
    covariates = rows.covariates(mixture, invited.subject_source)
    entrants = drawer.entrants(covariates, plan.entry, redraw=not study.select)
    kept = np.flatnonzero(entrants.is_healthy)
    if not len(kept):
        raise ModelError("Under these parameters nobody is healthy at entry.")
    plan = plan.take(entrants.is_healthy)
    entrants = take(entrants, kept)

    events = _events(drawer, entrants.subjects, plan, study)
    due = plan.time <= events.last_visit[plan.owner]
    plan = plan._replace(owner=plan.owner[due], time=plan.time[due], visits=plan.visits[due])
    planned = as_cohort(study.columns, plan, study.derive)
    subjects = planned.subjects.assign(**_states(drawer, entrants), **events.columns)

    visits = None
    if len(plan.time) and mixture.model.links:
        visits = _with_scores(drawer, entrants.subjects, plan, planned, study.missing)
        by_visit = [study.columns.time, *mixture.model.links]
        subjects = subjects.drop(columns=by_visit, errors="ignore")
        visits = visits.drop(columns=[x for x in subjects if x in visits and x != study.columns.id])
    return _cohort(visits, subjects, study)


def _states(drawer: Drawer, entrants: Entrants) -> dict[str, np.ndarray]:
    component = np.ravel(entrants.subjects.component).astype(int)
    if drawer.mixture.has_changepoint:  # a second component is those who never have one
        return {"true_changepoint": np.where(component, np.nan, np.exp(entrants.position))}
    return {"true_class": component + 1}


def _events(drawer: Drawer, subjects: Subjects, plan: Plan, study: Study) -> _Recorded:
    outcome = study.columns.outcome
    if outcome is None:
        return _Recorded({}, plan.end)
    exits = drawer.mixture.exits
    start = drawer.mixture.entry_times(plan.entry)
    times = np.array([drawer.times(subjects, name, start, plan.end) for name in exits])
    times[times > times.min(0)] = np.inf  # only the first happens
    true = dict(zip(exits, times, strict=True))

    if isinstance(outcome, IllnessDeath):
        onset = np.minimum(true[ONSET], plan.end)
        after_onset = drawer.times(subjects, DEATH_AFTER_ONSET, onset, plan.end)
        true[DEATH] = np.minimum(true[DEATH], after_onset)
        seen = _illness_death(outcome, plan, true[ONSET], true[DEATH], study.exact_onset)
    else:
        seen = _right_censored(outcome, plan, times)
    truth = {f"true_{name}": np.where(time < np.inf, time, np.nan) for name, time in true.items()}
    return _Recorded(seen.columns | truth, seen.last_visit)


def _with_scores(
    drawer: Drawer, subjects: Subjects, plan: Plan, planned: Cohort, missing: float
) -> pd.DataFrame:
    source = planned.visit_source(np.arange(len(plan.time)))
    scores = drawer.scores(subjects, source, plan.owner, plan.time)
    for name, values in scores.items():
        is_missing = drawer.random.random(len(values)) < missing
        scores[name] = np.where(is_missing, np.nan, values)
    visits = planned.visits.assign(**scores)
    for name, link in drawer.mixture.model.links.items():
        if link.named_levels:
            places = np.nan_to_num(scores[name], nan=-1).astype(int)
            visits[name] = pd.Categorical.from_codes(places, link.named_levels, ordered=True)
    return visits


def _cohort(visits: pd.DataFrame | None, subjects: pd.DataFrame, study: Study) -> Cohort:
    columns = study.columns
    outcome = columns.outcome
    if isinstance(outcome, IllnessDeath) and outcome.ill is None and study.exact_onset:
        # Exact onsets in nearly everyone would look like a column that was filled in for all.
        subjects["ill"] = subjects[outcome.diagnosis].notna() * 1
        outcome = replace(outcome, ill="ill")
    return Cohort(
        visits, subjects, id=columns.id, time=columns.time, outcome=outcome, genuine=columns.genuine
    )


def as_cohort(columns: Columns, plan: Plan, derive: Derive | None) -> Cohort:
    """The plan as a cohort with no scores or outcome."""
    id, time = str(columns.id), str(columns.time)
    subjects = plan.subjects.drop(columns=[time], errors="ignore")
    subjects = subjects.assign(**{id: np.arange(1, len(subjects) + 1)})
    visits = plan.visits.reset_index(drop=True).assign(**{id: plan.owner + 1, time: plan.time})
    if derive is not None:
        visits = derive(visits.merge(subjects, on=id))
        visits = visits.drop(columns=[x for x in subjects if x != id], errors="ignore")
    return Cohort(
        visits if len(visits) else None, subjects, id=id, time=time, genuine=columns.genuine
    )


def _right_censored(outcome: RightCensored, plan: Plan, times: np.ndarray) -> _Recorded:
    end = np.minimum(times.min(0), plan.end)
    codes = pd.Series([outcome.censored[0], *outcome.causes]).to_numpy()
    status = codes[np.where(times.min(0) < np.inf, times.argmin(0) + 1, 0)]
    return _Recorded({outcome.end: end, outcome.status: status}, last_visit=end)


def _illness_death(
    outcome: IllnessDeath, plan: Plan, onset: np.ndarray, death: np.ndarray, is_exact: bool
) -> _Recorded:
    end = np.minimum(death, plan.end)
    if is_exact:
        last_healthy = np.minimum(onset, end)
        diagnosis = onset
    else:
        is_alive = plan.time <= end[plan.owner]
        is_ill = plan.time > onset[plan.owner]
        last_healthy = plan.entry.copy()
        np.maximum.at(last_healthy, plan.owner[is_alive & ~is_ill], plan.time[is_alive & ~is_ill])
        diagnosis = np.full(len(end), np.inf)
        np.minimum.at(diagnosis, plan.owner[is_alive & is_ill], plan.time[is_alive & is_ill])

    columns = {
        outcome.last_healthy: last_healthy,
        outcome.diagnosis: np.where(diagnosis < np.inf, diagnosis, np.nan),
        outcome.end: end,
        outcome.died: (death < np.inf) * 1,
    }
    if outcome.ill:
        columns[outcome.ill] = (diagnosis < np.inf) * 1
    return _Recorded(columns, last_visit=np.minimum(diagnosis, end))
