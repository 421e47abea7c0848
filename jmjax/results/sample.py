"""What a result remembers of its training data: counts and ranges, and no subject."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.data.outcomes import DEATH_AFTER_ONSET
from jmjax.models.mixture import Mixture


@dataclass(frozen=True)
class Sample:
    """`digest` is equal for two results exactly when they model the same scores and events."""

    n_subjects: int
    total_weight: float
    n_scores: dict[str, int]
    n_events: dict[str, int]
    time_range: tuple[float, float]
    flow: pd.DataFrame
    digest: str

    @classmethod
    def of(cls, mixture: Mixture, cohort: Cohort) -> "Sample":
        """Summarise the part of a cohort that a model describes."""
        markers = list(mixture.model.links)
        scores = cohort.scores(markers)
        weights = cohort.weights_or_ones
        counts, times, by_subject = {}, [scores.time], [weights]
        outcome, events = mixture.columns.outcome, cohort.events
        if outcome is not None and events is not None:
            episodes = outcome.episodes(events)
            counts = {name: int(episodes[name].happened.sum()) for name in outcome.transitions}
            times += [events.entry, events.end]
            by_subject += [*events, np.full(len(cohort), DEATH_AFTER_ONSET in counts)]

        # Sums of hashes, so that the order of subjects and of markers does not count.
        hashes = _hashes(*by_subject)
        np.add.at(hashes, scores.subject, _hashes(scores.time, scores.value))
        return cls(
            n_subjects=len(cohort),
            total_weight=float(weights.sum()),
            n_scores={name: int((scores.marker == k).sum()) for k, name in enumerate(markers)},
            n_events=counts,
            time_range=(float(np.concatenate(times).min()), float(np.concatenate(times).max())),
            flow=cohort.flow(),
            digest=hashlib.sha256(np.sort(hashes).tobytes()).hexdigest(),
        )

    def describe(self) -> list[str]:
        """The counts, in words."""
        counts = [f"{self.n_subjects:,} subjects"]
        counts += [f"{n:,} scores of {name}" for name, n in self.n_scores.items()]
        counts += [f"{n:,} {name.replace('_', ' ')}" for name, n in self.n_events.items()]
        left_out = [
            f"{_counted(subjects, 'subject') if subjects else _counted(visits, 'visit')} ({reason})"
            for reason, subjects, visits in self.flow.iloc[1:-1].itertuples()
        ]
        return [", ".join(counts), *([f"Left out: {'; '.join(left_out)}"] if left_out else [])]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _hashes(*columns: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = pd.util.hash_array(
            hashes ^ (np.asarray(column, float).round(8) + 0.0).view(np.uint64)
        )
    return hashes
