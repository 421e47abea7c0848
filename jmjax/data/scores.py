"""A cohort's scores, one under another."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.columns import Ids, distinct, meaning, numbers, quoted, refusal, refuse
from jmjax.data.tables import Tables
from jmjax.data.value_labels import means_no_answer
from jmjax.errors import DataError

MOST_WORDS = 20  # distinct ones, in a column that looks like an ordinal score


class Scores(NamedTuple):
    """Every score that is not missing, by subject and then by time.

    `visit`, `subject` and `marker` are positions, counted from 0.
    """

    visit: np.ndarray
    subject: np.ndarray
    time: np.ndarray
    marker: np.ndarray
    value: np.ndarray


def stack_scores(
    tables: Tables,
    markers: Sequence[str],
    times: np.ndarray,
    time: str | None,
    levels: Mapping[str, Sequence[float | str]],
) -> Scores:
    """The markers' scores, at the visits' `times`, which came from the column `time`."""
    ids = tables.visit_ids
    values = np.empty((len(ids), len(markers)))
    for place, name in enumerate(markers):
        column = tables.by_visit(name)
        values[:, place] = (
            _places(column, levels[name], ids) if name in levels else _amounts(column, ids)
        )
        if tables.find(name) not in tables.visits and not np.isnan(values[:, place]).all():
            raise DataError(f"The marker {name!r} is a column of subjects. Move it to visits.")
    visit, marker = np.nonzero(~np.isnan(values))
    refuse(
        np.isnan(times[visit]),
        ids[visit],
        f"Column {time!r} is missing at a visit with a score",
        f"Fill it in, or give Cohort(drop_missing=[{time!r}]).",
    )
    return Scores(visit, tables.owner[visit], times[visit], marker, values[visit, marker])


def _amounts(column: pd.Series, ids: Ids) -> np.ndarray:
    """Scores that are numbers. A column of a few values with words gets its own advice."""
    cells = [] if column.dtype.kind in "biufmM" else distinct(column)[1]
    words = np.flatnonzero([isinstance(meaning(cell), str) for cell in cells])
    if not len(words) or not 1 < len(cells) <= MOST_WORDS:
        return numbers(column, ids)

    problem = f"Column {column.name!r} holds text such as {quoted(cells, words)}"
    listing = "from the lowest in jm.links.Ordinal(levels=[...])"
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        raise DataError(f"{problem}, but its link needs numbers. Use jm.links.Ordinal().")
    if len(words) == len(cells):
        raise DataError(
            f"{problem}, whose order is not known. List it {listing}, or make the column an "
            "ordered categorical."
        )
    is_word = column.isin([cells[place] for place in words])
    remedy = f"Correct it, or make it missing. If it is a level, list all the levels {listing}."
    raise refusal(is_word, ids, problem, remedy)


def _places(column: pd.Series, levels: Sequence[float | str], ids: Ids) -> np.ndarray:
    """Each score's place among the levels, from 0."""
    known = {meaning(level): place for place, level in enumerate(levels)}
    codes, cells = distinct(column)
    places = np.array([*(known.get(meaning(cell), np.nan) for cell in cells), np.nan])[codes]
    is_unknown = np.isnan(places) & (codes >= 0)
    remedy = "Correct it, or make it missing."
    if not any(isinstance(meaning(cell), str) for cell in cells) and np.isnan(places).all():
        remedy = "Write both alike. A file's labelled values are read as their numeric codes."
    refuse(
        is_unknown,
        ids,
        f"Column {column.name!r} has {quoted(cells, codes[is_unknown])}, which is not among its "
        f"levels {list(levels)}",
        remedy,
    )
    # Factors made from labels keep "refused", usually last. In the middle it may be a real answer.
    for end in (0, len(levels) - 1):
        if means_no_answer(str(levels[end])):
            refuse(
                places == end,
                ids,
                f"Column {column.name!r} has {levels[end]!r} at an end of its levels, which "
                "reads as no answer",
                "Make it missing, or rename it if it is a real level.",
            )
    return places
