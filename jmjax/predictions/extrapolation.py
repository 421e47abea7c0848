"""Which predictions rest on times, scores or covariates that the model or a class has not seen."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from jax import Array

from jmjax.data.cohort import Cohort, Scores
from jmjax.data.formulas import Source
from jmjax.engine.blocks import Rows
from jmjax.engine.integration import Engine
from jmjax.engine.quantities import Quantity
from jmjax.links import Ordinal
from jmjax.models.markers import model_scores
from jmjax.predictions.evaluation import evaluate
from jmjax.results.base import Result
from jmjax.results.seen import HEALTHY, Seen

Unseen = Callable[[Seen], np.ndarray]  # the rows that lie beyond some ranges
ROUGHLY = {"intervals": None, "draws": 20}


def _class_probabilities(engine: Engine) -> Array:
    return engine.given_data().shares


CLASS_PROBABILITIES = Quantity(_class_probabilities)


def unseen_covariates(seen: Seen, source: Source, names: Iterable[str]) -> np.ndarray:
    """The rows on which any of these covariates has a value that was not seen."""
    unseen = np.zeros(len(source.ids), bool)
    for name in names:
        unseen |= seen.excludes(name, source.column(name))
    return unseen


def unseen_visits(seen: Seen, marker: np.ndarray, time: np.ndarray) -> np.ndarray:
    """The rows whose time is outside those of their marker's scores."""
    unseen = np.zeros(len(time), bool)
    for number, times in enumerate(seen.visits.values()):
        unseen |= (marker == number) & times.excludes(time)
    return unseen


def unseen_follow_up(seen: Seen, *times: np.ndarray, state: str = HEALTHY) -> np.ndarray:
    """The rows on which any of the times is one at which nobody was followed in this state."""
    return np.any([seen.at_risk[state].excludes(each) for each in times], axis=0)


def by_profile(fit: Result, unseen: Unseen, by_class: bool) -> np.ndarray:
    """The marks for a table of profiles, which with `by_class` has a row for each class."""
    beyond_model = unseen(fit.sample.seen)
    if not by_class:
        return beyond_model
    each = fit.sample.seen_by_class or [fit.sample.seen] * fit.mixture.n_classes
    return np.transpose([beyond_model | unseen(seen) for seen in each]).ravel()


def unseen_histories(
    fit: Result, cohort: Cohort, scores: Scores, subject: np.ndarray, count: np.ndarray
) -> np.ndarray:
    """The rows whose `subject` has an unseen covariate, or one of their first `count` scores."""
    mixture, seen = fit.mixture, fit.sample.seen
    constant = {name for name in mixture.covariates if cohort.has(name) and not cohort.varies(name)}
    varying = {name for name in mixture.covariates - constant if cohort.has(name)}
    by_subject = unseen_covariates(seen, cohort.subject_source, constant)
    by_score = unseen_visits(seen, scores.marker, scores.time)
    by_score |= unseen_covariates(seen, cohort.visit_source(scores.visit), varying)
    for number, (marker, link) in enumerate(mixture.model.links.items()):
        is_unseen = seen.excludes(marker, pd.Series(scores.value))
        if isinstance(link, Ordinal):
            is_unseen |= ~np.isin(scores.value, mixture.measurement.facts[marker]["levels"])
        by_score |= (scores.marker == number) & is_unseen
    so_far = np.r_[0, by_score.cumsum()]
    first = np.searchsorted(scores.subject, subject)
    return by_subject[subject] | (so_far[first + count] > so_far[first])


def unseen_subjects(fit: Result, cohort: Cohort) -> np.ndarray:
    """The subjects of whose scores, covariates or follow-up any part was not seen."""
    if cohort is fit.cohort:
        return np.zeros(len(cohort), bool)
    mixture = fit.mixture
    scores = model_scores(mixture.model, cohort)
    count = np.bincount(scores.subject, minlength=len(cohort))
    unseen = unseen_histories(fit, cohort, scores, np.arange(len(cohort)), count)
    if mixture.exits and cohort.events is not None:
        entry = mixture.entry_times(cohort.events.entry)
        unseen |= unseen_follow_up(fit.sample.seen, entry, cohort.events.left)
    return unseen


def unseen_by_own_class(fit: Result, unseen: Unseen, rows: Rows) -> np.ndarray:
    """The rows that lie beyond the classes to which their subject most probably belongs."""
    marks = unseen(fit.sample.seen)
    beyond_class = np.array([unseen(seen) for seen in fit.sample.seen_by_class], bool)
    doubtful = np.flatnonzero(beyond_class.any(axis=0) & ~marks)
    if not len(doubtful):
        return marks
    probabilities = evaluate(fit, CLASS_PROBABILITIES, rows.take(doubtful), ROUGHLY).value
    marks[doubtful] = (probabilities * beyond_class[:, doubtful]).sum(axis=0) > 0.5
    return marks


def marked_by_subject(fit: Result, cohort: Cohort, table: pd.DataFrame) -> pd.DataFrame:
    """A table with the same number of rows for each subject, and its ``extrapolated`` column."""
    unseen = unseen_subjects(fit, cohort)
    return table.assign(extrapolated=unseen.repeat(len(table) // len(cohort)))
