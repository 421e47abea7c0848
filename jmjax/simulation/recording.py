"""From a plan and the draws to the tables that a study would have."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort, Columns
from jmjax.data.outcomes import DEATH, DEATH_AFTER_ONSET, ONSET, IllnessDeath, RightCensored
from jmjax.errors import ModelError
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.mixture import Mixture
from jmjax.simulation import draws
from jmjax.simulation.plans import Plan

Derive = Callable[[pd.DataFrame], pd.DataFrame]


def record(
    mixture: Mixture,
    theta: np.ndarray,
    columns: Columns,
    plan: Plan,
    missing: float,
    exact_onset: bool,
    select: bool,
    derive: Derive | None,
    random: np.random.Generator,
) -> Cohort:
    """Draw what happens to the plan's subjects, and keep what the study would see of it."""
    covariates = mixture.subject_arrays(as_cohort(columns, plan, derive).subject_source)
    latent = draws.draw_latent(mixture, theta, covariates, plan.entry, not select, random)
    kept = np.flatnonzero(latent.healthy_at_entry)
    if not len(kept):
        raise ModelError("Under these parameters nobody is healthy at entry.")
    plan = plan.take(latent.healthy_at_entry)
    block = covariates | {
        "component": latent.component[None, None],
        "normal": latent.normal[None, None],
    }
    block = draws.take(block, kept)
    if isinstance(mixture.model, ChangePointModel):
        recorded = {"true_changepoint": np.where(latent.component, np.nan, np.exp(latent.at))[kept]}
    else:
        recorded = {"true_class": latent.component[kept] + 1}

    last_visit = plan.end
    if columns.outcome is not None:
        start = mixture.entry_times(plan.entry)
        times = np.array(
            [
                draws.draw_times(mixture, theta, block, x, start, plan.end, random)
                for x in mixture.exits
            ]
        )
        times[times > times.min(0)] = np.inf
        true = dict(zip(mixture.exits, times, strict=True))
        if isinstance(columns.outcome, IllnessDeath):
            onset = np.minimum(true[ONSET], plan.end)
            later = draws.draw_times(
                mixture, theta, block, DEATH_AFTER_ONSET, onset, plan.end, random
            )
            true[DEATH] = np.minimum(true[DEATH], later)
            seen, last_visit = _illness_death(
                columns.outcome, plan, true[ONSET], true[DEATH], exact_onset
            )
        else:
            seen, last_visit = _right_censored(columns.outcome, plan, times)
        recorded |= seen | {
            f"true_{name}": np.where(x < np.inf, x, np.nan) for name, x in true.items()
        }

    due = plan.time <= last_visit[plan.owner]
    plan = plan._replace(owner=plan.owner[due], time=plan.time[due], visits=plan.visits[due])
    planned = as_cohort(columns, plan, derive)
    visits = planned.visits if len(plan.time) and mixture.model.links else None
    if visits is not None:
        source = planned.visit_source(np.arange(len(visits)))
        scores = draws.draw_scores(mixture, theta, block, source, plan.owner, plan.time, random)
        gaps = {
            name: np.where(random.random(len(x)) < missing, np.nan, x) for name, x in scores.items()
        }
        visits = visits.assign(**gaps)
    subjects = planned.subjects.assign(**recorded)
    if visits is not None:
        subjects = subjects.drop(
            columns=[x for x in (columns.time, *mixture.model.links) if x in subjects]
        )
        visits = visits.drop(columns=[x for x in subjects if x in visits and x != columns.id])
    outcome = columns.outcome
    if isinstance(outcome, IllnessDeath) and outcome.ill is None and exact_onset:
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


def _right_censored(
    outcome: RightCensored, plan: Plan, times: np.ndarray
) -> tuple[dict, np.ndarray]:
    end = np.minimum(times.min(0), plan.end)
    codes = pd.Series([outcome.censored[0], *outcome.causes]).to_numpy()
    status = codes[np.where(times.min(0) < np.inf, times.argmin(0) + 1, 0)]
    return {outcome.end: end, outcome.status: status}, end


def _illness_death(
    outcome: IllnessDeath, plan: Plan, onset: np.ndarray, death: np.ndarray, exact: bool
) -> tuple[dict, np.ndarray]:
    end = np.minimum(death, plan.end)
    healthy, diagnosis = plan.entry.copy(), np.full(len(end), np.inf)
    alive, ill = plan.time <= end[plan.owner], plan.time > onset[plan.owner]
    np.maximum.at(healthy, plan.owner[alive & ~ill], plan.time[alive & ~ill])
    np.minimum.at(diagnosis, plan.owner[alive & ill], plan.time[alive & ill])
    if exact:
        healthy, diagnosis = np.minimum(onset, end), onset
    seen = {
        outcome.last_healthy: healthy,
        outcome.diagnosis: np.where(diagnosis < np.inf, diagnosis, np.nan),
        outcome.end: end,
        outcome.died: (death < np.inf) * 1,
    }
    return seen | ({outcome.ill: (diagnosis < np.inf) * 1} if outcome.ill else {}), np.minimum(
        diagnosis, end
    )
