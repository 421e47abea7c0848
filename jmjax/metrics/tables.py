"""Reading the tables of outcomes and of risks, and lining them up by subject."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jmjax.data.codes import Genuine
from jmjax.data.columns import as_pandas
from jmjax.data.tables import places_of_ids
from jmjax.errors import DataError
from jmjax.metrics.inputs import checked_weights, finite, numbers, refuse, status_codes
from jmjax.metrics.plausibility import refuse_codes
from jmjax.metrics.weights import Weights

OUTCOME_COLUMNS = ["id", "entry", "time", "status"]
RISK_COLUMNS = ["id", "landmark", "horizon", "risk"]


class Occasion(NamedTuple):
    """How far ahead risks are predicted, and when. Occasions sort by horizon first.

    Attributes
    ----------
    horizon
        The length of the window.
    landmark
        Its beginning, on the outcomes' time scale or counted from entry.
    """

    horizon: float
    landmark: float

    def __str__(self) -> str:
        return f"landmark {self.landmark:g}, horizon {self.horizon:g}"


@dataclass(frozen=True)
class Risks:
    """One model's predictions on one occasion, with NaN for subjects who have none.

    Attributes
    ----------
    start
        Each subject's landmark on the outcomes' time scale.
    risk
        Their risk.
    """

    start: np.ndarray
    risk: np.ndarray

    @classmethod
    def missing(cls, n_subjects: int) -> "Risks":
        """No prediction for anyone."""
        return cls(start=np.full(n_subjects, np.nan), risk=np.full(n_subjects, np.nan))

    def take(self, subjects: np.ndarray) -> "Risks":
        """Those of the subjects at some places."""
        return Risks(start=self.start[subjects], risk=self.risk[subjects])


RisksByOccasion: TypeAlias = dict[Occasion, Risks]


@dataclass(frozen=True)
class Outcomes:
    """The checked columns of a table of outcomes.

    Attributes
    ----------
    ids, entry, time, status
        As in `landmark_accuracy`.
    weights
        The rows' sampling weights or counts.
    """

    ids: pd.Index
    entry: np.ndarray
    time: np.ndarray
    status: np.ndarray
    weights: Weights


@dataclass(frozen=True)
class LinedUp:
    """Risks and outcomes, with their subjects in the same order.

    Attributes
    ----------
    by_model
        Each model's risks on each occasion that it has.
    outcomes
        What became of the subjects.
    """

    by_model: dict[str, RisksByOccasion]
    outcomes: Outcomes


def read_outcomes(table: pd.DataFrame, cause: int, genuine: Genuine) -> Outcomes:
    """Check a table of outcomes.

    Parameters
    ----------
    table, cause, genuine
        As `landmark_accuracy` takes its outcomes and these options.

    Returns
    -------
    Outcomes
        The columns as arrays.
    """
    table = _checked_table(table, "outcomes", OUTCOME_COLUMNS)
    if table.empty:
        raise DataError("outcomes has no rows.")
    ids = pd.Index(table["id"])
    refuse(ids.isna(), "id is missing in outcomes")
    refuse(ids.duplicated(), "outcomes must have one row a subject, but repeats some", ids)

    entry = finite(table["entry"], "entry", ids)
    time = finite(table["time"], "time", ids)
    status = status_codes(table["status"], ids)
    refuse_codes({"entry": entry, "time": time, "status": status}, cause, genuine, ids)
    refuse(time < entry, "time is before entry; both must be on one scale", ids)
    weights = checked_weights(table.get("sampling_weight"), table.get("n_identical"), len(ids), ids)
    return Outcomes(ids, entry, time, status, weights)


def line_up(risks: Mapping[str, pd.DataFrame], outcomes: Outcomes) -> LinedUp:
    """Put each model's risks in the order of the outcomes.

    Parameters
    ----------
    risks
        As in `landmark_accuracy`.
    outcomes
        A row for each subject.

    Returns
    -------
    LinedUp
        Cross-validation deals a counted subject's copies into several folds, with a risk in each.
        Such a subject gets a row of outcomes for each fold.
    """
    if not isinstance(risks, Mapping) or not risks:
        raise DataError('risks must map names to tables, such as {"my model": table}.')
    tables = {
        model: _checked_table(table, f"The table of model {model!r}", RISK_COLUMNS)
        for model, table in risks.items()
    }
    places = {model: _places(table["id"], outcomes.ids) for model, table in tables.items()}
    if any(map(_is_dealt, tables.values())):
        return _line_up_by_fold(tables, places, outcomes)

    by_model = {
        model: _by_occasion(model, table, places[model], outcomes.ids)
        for model, table in tables.items()
    }
    return LinedUp(by_model, outcomes)


def _is_dealt(table: pd.DataFrame) -> bool:
    return "fold" in table and "count" in table


def _line_up_by_fold(
    tables: dict[str, pd.DataFrame], places: dict[str, np.ndarray], outcomes: Outcomes
) -> LinedUp:
    """A row for each part: the copies of one subject that are in one fold."""
    dealt = {}
    for model, table in tables.items():
        if _is_dealt(table):
            fold = numbers(table["fold"], "fold")
            count = numbers(table["count"], "count")
            dealt[model] = pd.DataFrame({"subject": places[model], "fold": fold, "count": count})
    parts = _parts(list(dealt.values()), outcomes)
    part_index = pd.MultiIndex.from_frame(parts)
    subject = parts["subject"].to_numpy()

    by_model = {}
    for model, table in tables.items():
        if model in dealt:
            part = part_index.get_indexer(pd.MultiIndex.from_frame(dealt[model]))
            by_model[model] = _by_occasion(model, table, part, outcomes.ids[subject])
        else:
            whole = _by_occasion(model, table, places[model], outcomes.ids)
            by_model[model] = {occasion: risks.take(subject) for occasion, risks in whole.items()}

    sampling = outcomes.weights.sampling
    weights = Weights(
        n_rows=len(subject),
        sampling=None if sampling is None else sampling[subject],
        counts=parts["count"].to_numpy(),
    )
    outcomes_of_parts = Outcomes(
        ids=outcomes.ids[subject],
        entry=outcomes.entry[subject],
        time=outcomes.time[subject],
        status=outcomes.status[subject],
        weights=weights,
    )
    return LinedUp(by_model, outcomes_of_parts)


def _parts(dealt: list[pd.DataFrame], outcomes: Outcomes) -> pd.DataFrame:
    """The subject, fold and count of each part. Subjects in no table stay whole, in fold 0."""
    parts = pd.concat(dealt).drop_duplicates()
    parts = parts[parts["subject"] >= 0]
    copies = outcomes.weights.copies
    total = np.bincount(parts["subject"], weights=parts["count"], minlength=len(copies))
    problem = (
        "The counts in the folds do not add up to the subject's count. Score cross-validated "
        "risks on the cohort that gave them, and use the same folds and seed for every model"
    )
    refuse((total != 0) & (total != copies), problem, outcomes.ids)
    absent = np.flatnonzero(total == 0)
    whole = pd.DataFrame({"subject": absent, "fold": 0.0, "count": copies[absent]})
    return pd.concat([parts, whole], ignore_index=True)


def _checked_table(table: pd.DataFrame, name: str, columns: list[str]) -> pd.DataFrame:
    table = as_pandas(table)
    if not isinstance(table, pd.DataFrame):
        raise DataError(f"{name} must be a DataFrame, not {type(table).__name__}.")
    missing = [column for column in columns if column not in table]
    if missing:
        raise DataError(f"{name} lacks {', '.join(missing)}. It needs {', '.join(columns)}.")
    return table


def _places(wanted: pd.Series, ids: pd.Index) -> np.ndarray:
    """Each wanted id's place among `ids`, and -1 where it has none."""
    places = ids.get_indexer(pd.Index(wanted))
    lost = places < 0
    has_row = np.bincount(places[~lost], minlength=len(ids)) > 0
    are_numbers = wanted.dtype.kind in "iuf" and ids.dtype.kind in "iuf"
    # Matching other spellings is slow, and needless for rows that are merely surplus.
    if lost.any() and not has_row.all() and not are_numbers:
        which, distinct = pd.factorize(wanted[lost], use_na_sentinel=False)
        places[lost] = places_of_ids(np.asarray(distinct), ids.to_numpy())[which]
    return places


def _by_occasion(
    model: str, table: pd.DataFrame, place: np.ndarray, ids: pd.Index
) -> RisksByOccasion:
    """A model's starts and risks, with each row of its table put at its `place` among `ids`."""
    name = f"model {model!r}"
    row_ids = pd.Index(table["id"])
    horizon = finite(table["horizon"], f"horizon of {name}", row_ids)
    landmark = finite(table["landmark"], f"landmark of {name}", row_ids)
    start = numbers(table.get("start", landmark), f"start of {name}")
    refuse(np.isinf(start), f"start of {name} is infinite", row_ids)
    risk = numbers(table["risk"], f"risk of {name}")

    by_occasion = {}
    keys = pd.DataFrame({"horizon": horizon, "landmark": landmark})
    for key, rows in keys.groupby(["horizon", "landmark"]).indices.items():
        occasion = Occasion(*key)
        matched = rows[place[rows] >= 0]
        subjects = place[matched]
        is_repeated = np.bincount(subjects, minlength=len(ids)) > 1
        refuse(is_repeated, f"The table of {name} repeats rows at {occasion}", ids)

        aligned = Risks.missing(len(ids))
        aligned.start[subjects] = start[matched]
        aligned.risk[subjects] = risk[matched]
        by_occasion[occasion] = aligned
    return by_occasion
