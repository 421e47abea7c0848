"""A cohort's scores, one under another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jmjax.data.columns import numbers, refuse
from jmjax.data.tables import Tables
from jmjax.errors import DataError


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
    tables: Tables, markers: Sequence[str], times: np.ndarray, time: str | None
) -> Scores:
    """The markers' scores, at the visits' `times`, which came from the column `time`."""
    ids = tables.visit_ids
    values = np.empty((len(ids), len(markers)))
    for place, name in enumerate(markers):
        values[:, place] = numbers(tables.by_visit(name), ids)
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
