"""From a cohort to the arrays that the engine takes: covariates, visits and paths."""

from collections.abc import Collection

import jax
import numpy as np

from jmjax.data.cohort import Cohort, Scores
from jmjax.data.formulas import Source
from jmjax.data.outcomes import DEATH_AFTER_ONSET
from jmjax.engine.blocks import Data, Rows, Visits, by_row, one_visit_each
from jmjax.engine.events import Leg, PathSet
from jmjax.errors import ModelError
from jmjax.models import paths
from jmjax.models.markers import model_scores
from jmjax.models.mixture import Mixture
from jmjax.models.transitions import events_of
from jmjax.numerics.arrays import PyTree

ONSET_NODES = 10  # in each subject's interval, before any refinement


def covariates(mixture: Mixture, source: Source) -> PyTree:
    """The subjects' designs."""
    return jax.tree.map(by_row, mixture.subject_designs(source))


def profile_rows(mixture: Mixture, source: Source, focus: np.ndarray | None = None) -> Rows:
    """Subjects of whom only the covariates are known; `focus` is the time that is asked about."""
    data = Data(covariates(mixture, source), focus=None if focus is None else by_row(focus))
    return Rows.without_visits(data, len(source.ids))


def history_rows(mixture: Mixture, cohort: Cohort, scores: Scores | None = None) -> Rows:
    """The subjects' covariates and scores."""
    cohort.check_distinct([*mixture.model.links, *mixture.covariates])
    scores = model_scores(mixture.model, cohort) if scores is None else scores
    visits = None
    if mixture.model.links:
        measurement = mixture.measurement
        measurement.check(scores, cohort.ids, are_new=True)
        source = cohort.visit_source(scores.visit)
        designs = mixture.visit_designs(source, scores.time, scores.marker)
        visits = measurement.scored_visits(designs, scores)
    count = np.bincount(scores.subject, minlength=len(cohort))
    data = Data(covariates(mixture, cohort.subject_source), visits)
    return Rows(data, first=count.cumsum() - count, count=count)


def cohort_rows(mixture: Mixture, cohort: Cohort) -> Rows:
    """All that the log-likelihood needs of a cohort."""
    rows = history_rows(mixture, cohort)
    expected = mixture.columns.outcome
    if expected is None:
        return rows
    events, outcome = events_of(cohort), cohort.columns.outcome
    if outcome is None or outcome.transitions != expected.transitions:
        raise ModelError(f"The cohort's outcome must be like {expected}.")
    rule = onset_rule(mixture, ONSET_NODES) if mixture.illness_death else None
    end = events.end if mixture.illness_death else None
    return rows.having(
        events=path_set(mixture, paths.observed(events, rule), mixture.exits, end),
        entry=path_set(mixture, paths.at(mixture.entry_times(events.entry))),
    )


def target_visits(mixture: Mixture, source: Source, time: np.ndarray, marker: np.ndarray) -> Visits:
    """One visit to predict for each row."""
    designs = mixture.visit_designs(source, time, marker)
    return one_visit_each(mixture.measurement.visits(designs, marker, time))


def onset_rule(mixture: Mixture, nodes: int) -> paths.OnsetRule:
    """A rule over onset times, refined as the model is, and split at the baselines' breaks."""
    breaks = {x.name: x.hazard.breaks(x.facts["baseline"]) for x in mixture.transitions.values()}
    sojourn_breaks = breaks.pop(DEATH_AFTER_ONSET) if mixture.semi_markov else None
    refined = nodes * 2 ** max(round(mixture.refinement), 0)
    return paths.OnsetRule(refined, np.unique(np.r_[[], *breaks.values()]), sojourn_breaks)


def path_set(
    mixture: Mixture,
    chosen: paths.Paths,
    causes: Collection[str] = (),
    end: np.ndarray | None = None,
) -> PathSet:
    """Some paths as the engine takes them. `causes` may happen, and `end` ends any illness."""
    leaves = chosen.leaves[:, None]
    legs: list[Leg | None] = []
    for name, clock in mixture.clocks().items():
        if name != DEATH_AFTER_ONSET:
            is_taken = chosen.cause[:, None] == mixture.exits.index(name) + 1
            legs.append(Leg(clock(leaves), happens=is_taken if name in causes else None))
        elif end is None:
            legs.append(None)
        elif mixture.semi_markov:
            legs.append(Leg(clock(chosen.ill_for[:, None]), happens=chosen.dies_ill[:, None]))
        else:
            stop = clock(end[None, None])
            legs.append(Leg(stop, clock(leaves), leaves < end, chosen.dies_ill[:, None]))
    return PathSet(chosen.log_weight[:, None], tuple(legs))
