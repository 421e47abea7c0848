"""Reading the tables of outcomes and of risks, and lining them up by subject."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jmjax.data.codes import Genuine
from jmjax.data.columns import as_pandas
from jmjax.data.tables import places_of_ids
from jmjax.errors import DataError
from jmjax.metrics.inputs import checked_weights, finite, numbers, refuse, status_codes
from jmjax.metrics.plausibility import refuse_codes
from jmjax.metrics.weights import Weights

# By (horizon, landmark), two rows: each subject's start and risk, with NaN where there is none.
RisksByWindow = dict[tuple[float, float], np.ndarray]


@dataclass(frozen=True)
class Outcomes:
    """The checked columns of a table of outcomes."""

    ids: pd.Index
    entry: np.ndarray
    time: np.ndarray
    status: np.ndarray
    weights: Weights


def read_outcomes(table: pd.DataFrame, cause: int, genuine: Genuine) -> Outcomes:
    """Check a table of id, entry, time, status, and perhaps weight or count."""
    table = _checked_table(table, "outcomes", ["id", "entry", "time", "status"])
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


def line_up(
    risks: Mapping[str, pd.DataFrame], outcomes: Outcomes
) -> tuple[dict[str, RisksByWindow], Outcomes]:
    """Each model's risks in the order of the outcomes, and those outcomes.

    Cross-validation deals a counted subject's copies into several folds, with a risk in each.
    Such a subject gets a row of outcomes for each fold.
    """
    if not isinstance(risks, Mapping) or not risks:
        raise DataError('risks must map names to tables, such as {"my model": table}.')
    columns = ["id", "landmark", "horizon", "risk"]
    tables = {
        model: _checked_table(table, f"The table of model {model!r}", columns)
        for model, table in risks.items()
    }
    places = {model: _places(table["id"], outcomes.ids) for model, table in tables.items()}
    dealt = {
        model: pd.DataFrame({"subject": places[model]}).assign(
            fold=numbers(table["fold"], "fold"), count=numbers(table["count"], "count")
        )
        for model, table in tables.items()
        if "fold" in table and "count" in table
    }
    if not dealt:
        return {x: _by_window(x, tables[x], places[x], outcomes.ids) for x in tables}, outcomes

    parts = _parts(list(dealt.values()), outcomes)
    subject = parts["subject"].to_numpy()
    by_model = {}
    for model, table in tables.items():
        if model in dealt:
            part = pd.MultiIndex.from_frame(parts).get_indexer(
                pd.MultiIndex.from_frame(dealt[model])
            )
            by_model[model] = _by_window(model, table, part, outcomes.ids[subject])
        else:
            whole = _by_window(model, table, places[model], outcomes.ids)
            by_model[model] = {window: values[:, subject] for window, values in whole.items()}
    sampling = outcomes.weights.sampling
    counts = parts["count"].to_numpy()
    return by_model, Outcomes(
        outcomes.ids[subject],
        outcomes.entry[subject],
        outcomes.time[subject],
        outcomes.status[subject],
        Weights(len(subject), None if sampling is None else sampling[subject], counts),
    )


def _parts(dealt: list[pd.DataFrame], outcomes: Outcomes) -> pd.DataFrame:
    """The subject, fold and count of each part. Subjects in no table stay whole, in fold 0."""
    parts = pd.concat(dealt).drop_duplicates()
    parts = parts[parts["subject"] >= 0]
    copies = outcomes.weights.copies
    total = np.bincount(parts["subject"], parts["count"], len(copies))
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
    if missing := [column for column in columns if column not in table]:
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


def _by_window(model: str, table: pd.DataFrame, place: np.ndarray, ids: pd.Index) -> RisksByWindow:
    """A model's starts and risks, with each row of its table put at its `place` among `ids`."""
    name = f"model {model!r}"
    row_ids = pd.Index(table["id"])
    keys = {key: finite(table[key], f"{key} of {name}", row_ids) for key in ("horizon", "landmark")}
    start = numbers(table.get("start", keys["landmark"]), f"start of {name}")
    refuse(np.isinf(start), f"start of {name} is infinite", row_ids)
    values = np.stack([start, numbers(table["risk"], f"risk of {name}")])

    by_window = {}
    for (horizon, landmark), rows in pd.DataFrame(keys).groupby(list(keys)).indices.items():
        known = rows[place[rows] >= 0]
        repeated = np.bincount(place[known], minlength=len(ids)) > 1
        problem = f"The table of {name} repeats rows at landmark {landmark:g}, horizon {horizon:g}"
        refuse(repeated, problem, ids)
        aligned = np.full((2, len(ids)), np.nan)
        aligned[:, place[known]] = values[:, known]
        by_window[horizon, landmark] = aligned
    return by_window
