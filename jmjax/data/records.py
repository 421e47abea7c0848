"""All that a cohort holds for each subject and visit, and choosing some of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jmjax.data.outcomes import Events
from jmjax.data.tables import Tables


class Step(NamedTuple):
    """One row of a cohort's flow: those given, or those left out for one reason."""

    step: str
    subjects: int
    visits: int


@dataclass(frozen=True)
class Records:
    """The tables, with what was read from them. `times` is by visit, and the rest by subject."""

    tables: Tables
    times: np.ndarray
    has_visit_cut_off: np.ndarray
    flow: tuple[Step, ...]
    events: Events | None = None
    weights: np.ndarray | None = None

    def without(
        self, reason: str, *, subjects: np.ndarray | None = None, visits: np.ndarray | None = None
    ) -> "Records":
        """The records without the subjects and visits marked true, which the flow then counts."""
        owner = self.tables.owner
        is_kept = np.ones(len(self.tables.ids), bool) if subjects is None else ~subjects
        is_visit_kept = is_kept[owner] if visits is None else is_kept[owner] & ~visits
        if is_kept.all() and is_visit_kept.all():
            return self
        new_places = np.cumsum(is_kept) - 1
        kept = self._take(is_kept, is_visit_kept, new_places[owner[is_visit_kept]])
        step = Step(reason, int((~is_kept).sum()), int((~is_visit_kept).sum()))
        return replace(kept, flow=(*self.flow, step))

    def repeated(self, positions: np.ndarray, id: str | None) -> "Records":
        """The records of the subjects at these positions, numbered from 1 in the column `id`."""
        visit_counts = np.bincount(self.tables.owner, minlength=len(self.tables.ids))
        first_visits = visit_counts.cumsum() - visit_counts
        new_counts = visit_counts[positions]
        new_first_visits = new_counts.cumsum() - new_counts
        owner = np.repeat(np.arange(len(positions)), new_counts)
        place_in_subject = np.arange(len(owner)) - new_first_visits[owner]
        drawn = self._take(positions, first_visits[positions][owner] + place_in_subject, owner)

        tables = drawn.tables._replace(ids=np.arange(1, len(positions) + 1))
        if id in tables.subjects:
            tables.subjects[id] = tables.ids
        if id in tables.visits:
            tables.visits[id] = tables.visit_ids
        return replace(drawn, tables=tables, flow=(Step("given", len(positions), len(owner)),))

    def _take(self, subjects: np.ndarray, visits: np.ndarray, owner: np.ndarray) -> "Records":
        tables = self.tables._replace(
            subjects=self.tables.subjects.iloc[subjects].reset_index(drop=True),
            visits=self.tables.visits.iloc[visits].reset_index(drop=True),
            ids=self.tables.ids[subjects],
            owner=owner,
        )
        return replace(
            self,
            tables=tables,
            times=self.times[visits],
            has_visit_cut_off=self.has_visit_cut_off[subjects],
            events=None if self.events is None else self.events.take(subjects),
            weights=None if self.weights is None else self.weights[subjects],
        )
