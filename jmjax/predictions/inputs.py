"""New subjects and covariate profiles, as rows to predict for."""

import warnings
from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort, Scores
from jmjax.data.columns import complete, numbers
from jmjax.data.formulas import Source
from jmjax.errors import DataError, FitWarning, ModelError, suggestion
from jmjax.limits import check_limit
from jmjax.models.mixture import Mixture
from jmjax.numerics.blocks import Rows, Tree
from jmjax.results.base import Result

ROUNDING = 1e-12  # relatively closer times are one time: 70.1 + 5.2 - 70.1 is not 5.2 in floats
Subjects: TypeAlias = pd.DataFrame | Cohort
Profiles: TypeAlias = pd.DataFrame | Mapping[str, Any] | None


def as_cohort(
    mixture: Mixture,
    data: Subjects,
    subjects: pd.DataFrame | None = None,
    day_first: bool | None = None,
) -> Cohort:
    """A cohort as it is, or a table of visits read as the training data were, with no outcome."""
    if isinstance(data, Cohort):
        return data
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"Expected a table of visits or a Cohort, not {type(data).__name__}.")
    columns, markers = mixture.columns, list(mixture.model.links)
    absent = [name for name in markers if name not in data]
    if 0 < len(absent) < len(markers):
        warnings.warn(f"There is no column {absent[0]!r}, so it counts as missing.", FitWarning, 3)
        data = data.assign(**dict.fromkeys(absent, np.nan))
    if not markers and columns.time not in data:
        return Cohort(subjects=data, id=columns.id)
    counted = columns.time in data and data[columns.time].dtype.kind in "iuf"  # already in years
    zero = None if counted else columns.time_zero
    order = columns.day_first if day_first is None else day_first
    return Cohort(data, subjects, id=columns.id, time=columns.time, time_zero=zero, day_first=order)


def subject_times(mixture: Mixture, cohort: Cohort, name: str) -> np.ndarray:
    """A subject-level column of times, which may hold dates if the training data did."""
    column, zero = complete(cohort.by_subject(name), cohort.ids), mixture.columns.time_zero
    if zero is None or column.dtype.kind in "iuf":
        return numbers(column, cohort.ids)
    table = pd.DataFrame({"id": range(len(cohort)), name: column, zero: cohort.by_subject(zero)})
    order = (
        mixture.columns.day_first if cohort.columns.day_first is None else cohort.columns.day_first
    )
    return Cohort(table, id="id", time=name, time_zero=zero, day_first=order).times


def known_by(mixture: Mixture, cohort: Cohort, limit: np.ndarray) -> tuple[Cohort, Scores]:
    """What was known of each subject at a time, so that nothing later can change a prediction."""
    markers, later = list(mixture.model.links), is_after(cohort.times, limit[cohort.owner])
    if later.any() and cohort.events is None:
        # A subject's first row stays, with no scores, for the covariates.
        visits, first = cohort.visits.copy(), np.diff(cohort.owner, prepend=-1) > 0
        for name in set(markers) & set(visits):
            visits[name] = visits[name].where(~later)
        subjects = cohort.subjects.drop(
            columns=[x for x in visits if x != cohort.columns.id], errors="ignore"
        )
        cohort = Cohort(
            visits[first | ~later], subjects, id=cohort.columns.id, time=cohort.columns.time
        )
    scores = cohort.scores(markers)
    known = ~is_after(scores.time, limit[scores.subject])
    return cohort, Scores(*(column[known] for column in scores))


def is_after(times: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Later by more than rounding: a visit at entry + 5 is not after a landmark of 5 years."""
    return times > limit + ROUNDING * np.abs(limit)


def for_subjects(rows: Rows, subjects: np.ndarray, count: np.ndarray | None = None) -> Rows:
    """The rows of these subjects, repeats included, with their first `count` visits."""
    own = jax.tree.map(lambda x: x[..., subjects], rows.subject)
    return Rows(
        rows.first[subjects], rows.count[subjects] if count is None else count, own, rows.visit
    )


def without_visits(arrays: Tree, count: int, shared: Tree | None = None) -> Rows:
    """Rows that have no scores."""
    return Rows(np.zeros(count, int), np.zeros(count, int), arrays, {}, shared or {})


def as_rows(x: np.ndarray) -> np.ndarray:
    """One value for each row, as a block holds it."""
    return np.asarray(x, float)[..., None, None, :]


def times_of(values: Any, name: str, least: float = -np.inf) -> np.ndarray:
    """One or more finite numbers."""
    try:
        times = np.asarray(values if np.ndim(values) else [values], float)
    except (TypeError, ValueError):
        times = np.array([np.nan])
    if times.ndim != 1 or not len(times) or not np.isfinite(times).all() or (times < least).any():
        floor = f", {least:g} or more" if least > -np.inf else ""
        raise ModelError(f"{name} must be one or more finite numbers{floor}; got {values!r}.")
    return times


def one_time(value: Any, name: str) -> float:
    """One finite number."""
    times = times_of(value, name)
    if len(times) > 1:
        raise ModelError(f"{name} must be one number; got {value!r}.")
    return times[0]


def each_subject(cohort: Cohort, **columns: Any) -> tuple[pd.DataFrame, np.ndarray]:
    """Each ``id`` with each value of the columns, and each row's place among the subjects."""
    table = crossed(pd.DataFrame({"id": np.arange(len(cohort))}), **columns)
    subject = table["id"].to_numpy()
    return table.assign(id=cohort.ids[subject]), subject


def crossed(table: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """Each row with each value of each new column."""
    for name, values in columns.items():
        check_limit("rows of predictions", len(table) * len(values), "Ask in several calls.")
        repeated = table.iloc[np.repeat(np.arange(len(table)), len(values))]
        table = repeated.assign(**{name: np.tile(values, len(table))})
    return table.reset_index(drop=True)


class Grid:
    """Covariate profiles crossed with times. `table` is what the result shows of them."""

    def __init__(self, mixture: Mixture, profiles: Profiles, **crossing: Any) -> None:
        given: Any = {} if profiles is None else profiles
        if not isinstance(given, pd.DataFrame | Mapping):
            raise DataError(f"profiles must be a table, or like {{'CEP': [0, 1]}}; got {given!r}.")
        self._time = mixture.columns.time or "time"
        self._derived = {name: x for name, x in given.items() if callable(x)}
        self.table = _profile_table({name: x for name, x in given.items() if not callable(x)})
        for name, values in crossing.items():
            if name == "time" and values is None:
                values = self._time  # each profile brings its own
            if isinstance(values, str):
                if values not in self.table:
                    raise DataError(f"Give the {name}s, or a column {values!r} in profiles.")
                self.table[name] = times_of(self.table.pop(values), values)
            elif values is not None:
                others = self.table.drop(columns=[self._time] * (name == "time"), errors="ignore")
                self.table = crossed(others, **{name: times_of(values, name)})

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy(float)

    @property
    def source(self) -> Source:
        """The rows, for building designs."""
        return Source(self._column, np.array([f"in row {i}" for i in range(len(self.table))]))

    def _column(self, name: str) -> pd.Series:
        if name == self._time and "time" in self.table:
            return self.table["time"].rename(name)
        if name in self._derived and "time" in self.table:
            return pd.Series(self._derived[name](self.table["time"]), self.table.index, name=name)
        if name not in self.table:
            hint = (
                f" {suggestion(name, self.table)}" if "Did" in suggestion(name, self.table) else ""
            )
            raise DataError(
                f"The model needs the column {name!r}, which profiles does not give. If it varies "
                f"in time, give a function, as in {{{name!r}: lambda time: ...}}.{hint}"
            )
        return self.table[name]


def _profile_table(columns: dict[str, Any]) -> pd.DataFrame:
    lengths = {len(x) for x in columns.values() if np.ndim(x)}
    if len(lengths) > 1:
        raise DataError("Each list in profiles needs one value for each profile.")
    if lengths == {0}:
        raise DataError("profiles has no rows.")
    unindexed = {name: list(x) if np.ndim(x) else x for name, x in columns.items()}
    return pd.DataFrame(unindexed, range(max(lengths, default=1)))


def extrapolated(result: Result, *times: np.ndarray) -> np.ndarray:
    """Where any of the times is outside those of the training data."""
    low, high = result.sample.time_range
    return np.any([(x < low) | (x > high) for x in times], axis=0)


def class_numbers(mixture: Mixture, by_class: bool = True) -> dict[str, list[int]]:
    """The labels of a result by class, for `tidy`."""
    if by_class and not hasattr(mixture.model, "classes"):
        raise ModelError("A change point model has no classes.")
    return {"class": list(range(1, mixture.model.classes + 1))} if by_class else {}


def all_data(fit: Result, data: Subjects | None) -> tuple[Cohort, Rows]:
    """The subjects' scores and, from a cohort that has them, their events."""
    cohort = fit.training_cohort() if data is None else as_cohort(fit.mixture, data)
    rows = fit.mixture.history_rows if cohort.events is None else fit.mixture.rows
    return cohort, rows(cohort)
