"""From tables of risks and outcomes to the sample at risk at each landmark."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jmjax.errors import DataError
from jmjax.metrics.inputs import (
    check_horizon,
    check_probabilities,
    finite,
    numbers,
    refuse,
    status_codes,
)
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
    outcomes: pd.DataFrame,
    cause: int,
    windows: Iterable[tuple[float, float]] | None = None,
    since_entry: bool = False,
) -> Iterator[Sample]:
    """A sample for each (horizon, landmark) of `windows`, or else for each that any model has.

    With `since_entry`, landmarks count from entry whatever the tables' ``start`` says.
    """
    if not isinstance(risks, Mapping) or not risks:
        raise DataError('risks must map names to tables, such as {"my model": table}.')
    ids, entry, time, status = _read_outcomes(outcomes)
    by_model = {model: _read_risks(model, table, ids) for model, table in risks.items()}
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
        window = Window(residual[:-1], status[at_risk], residual[-1], cause)
        yield Sample(landmark, horizon, at_risk, window, sample_risks)


def _check_table(table: pd.DataFrame, name: str, columns: list[str]) -> None:
    if not isinstance(table, pd.DataFrame):
        raise DataError(f"{name} must be a DataFrame, not {type(table).__name__}.")
    if missing := [column for column in columns if column not in table]:
        raise DataError(f"{name} lacks {', '.join(missing)}. It needs {', '.join(columns)}.")


def _read_outcomes(outcomes: pd.DataFrame) -> tuple[pd.Index, np.ndarray, np.ndarray, np.ndarray]:
    _check_table(outcomes, "outcomes", ["id", "entry", "time", "status"])
    if outcomes.empty:
        raise DataError("outcomes has no rows.")
    ids = pd.Index(outcomes["id"])
    refuse(ids.isna(), "id is missing in outcomes")
    refuse(ids.duplicated(), "outcomes must have one row a subject, but repeats some", ids)
    entry, time = finite(outcomes["entry"], "entry", ids), finite(outcomes["time"], "time", ids)
    refuse(time < entry, "time is before entry; both must be on one scale", ids)
    return ids, entry, time, status_codes(outcomes["status"], ids)


def _read_risks(
    model: str, table: pd.DataFrame, ids: pd.Index
) -> dict[tuple[float, float], np.ndarray]:
    """By (horizon, landmark), the start and risk of each of `ids`: NaN where there is no row."""
    name = f"model {model!r}"
    _check_table(table, f"The table of {name}", ["id", "landmark", "horizon", "risk"])
    row_ids = pd.Index(table["id"])
    keys = {key: finite(table[key], f"{key} of {name}", row_ids) for key in ("horizon", "landmark")}
    start = numbers(table.get("start", keys["landmark"]), f"start of {name}")
    refuse(np.isinf(start), f"start of {name} is infinite", row_ids)
    values = np.stack([start, numbers(table["risk"], f"risk of {name}")])
    subject = ids.get_indexer(row_ids)

    by_window = {}
    for (horizon, landmark), rows in pd.DataFrame(keys).groupby(list(keys)).indices.items():
        known = rows[subject[rows] >= 0]
        repeated = np.bincount(subject[known], minlength=len(ids)) > 1
        problem = f"The table of {name} repeats rows at landmark {landmark:g}, horizon {horizon:g}"
        refuse(repeated, problem, ids)
        aligned = np.full((2, len(ids)), np.nan)
        aligned[:, subject[known]] = values[:, known]
        by_window[horizon, landmark] = aligned
    return by_window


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
