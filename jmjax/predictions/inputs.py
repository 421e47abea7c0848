"""The times that a prediction is asked for, and its table of rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError
from jmjax.limits import check_limit
from jmjax.models.mixture import Mixture

ROUNDING = 1e-12  # relatively closer times are one time: 70.1 + 5.2 - 70.1 is not 5.2 in floats


def is_after(times: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Later by more than rounding: a visit at entry + 5 is not after a landmark of 5 years."""
    return times > limit + ROUNDING * np.abs(limit)


def times_of(values: ArrayLike, name: str, least: float = -np.inf) -> np.ndarray:
    """One or more finite numbers."""
    try:
        times = np.atleast_1d(np.asarray(values, float))
    except (TypeError, ValueError):
        times = np.array([np.nan])
    if times.ndim != 1 or not len(times) or not np.isfinite(times).all() or (times < least).any():
        floor = f", {least:g} or more" if least > -np.inf else ""
        raise ModelError(f"{name} must be one or more finite numbers{floor}; got {values!r}.")
    return times


def one_time(value: ArrayLike, name: str) -> float:
    """One finite number."""
    times = times_of(value, name)
    if len(times) > 1:
        raise ModelError(f"{name} must be one number; got {value!r}.")
    return times[0]


def each_subject(cohort: Cohort, **columns: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Each ``id`` with each value of the columns, and each row's place among the subjects."""
    table = crossed(pd.DataFrame({"id": np.arange(len(cohort))}), **columns)
    subject = table["id"].to_numpy()
    return table.assign(id=cohort.ids[subject]), subject


def crossed(table: pd.DataFrame, **columns: np.ndarray | Sequence[str]) -> pd.DataFrame:
    """Each row with each value of each new column."""
    for name, values in columns.items():
        check_limit("rows of predictions", len(table) * len(values), "Ask in several calls.")
        repeated = table.iloc[np.repeat(np.arange(len(table)), len(values))]
        table = repeated.assign(**{name: np.tile(values, len(table))})
    return table.reset_index(drop=True)


def class_numbers(mixture: Mixture, by_class: bool = True) -> dict[str, list[int]]:
    """The labels of a result by class, for `tidy`."""
    if by_class and mixture.has_changepoint:
        raise ModelError("A change point model has no classes.")
    return {"class": list(range(1, mixture.n_classes + 1))} if by_class else {}


def require_changepoint(mixture: Mixture) -> None:
    """Refuse a model whose latent state is not a change point."""
    if not mixture.has_changepoint:
        raise ModelError("A latent class model has no change point.")


def require_markers(mixture: Mixture) -> None:
    """Refuse a model of events alone."""
    if not mixture.model.links:
        raise ModelError("This model has no marker, so it says nothing about scores.")
