"""What a result remembers of its training data: counts and ranges, and no subject."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort, Scores
from jmjax.data.columns import distinct, meaning
from jmjax.data.outcomes import DEATH_AFTER_ONSET
from jmjax.models.markers import model_scores
from jmjax.models.mixture import Mixture
from jmjax.results.seen import Seen, seen_by_class

Weighting = Literal["none", "sampling", "counts"]


@dataclass(frozen=True)
class Sample:
    """The training data, in summary.

    Attributes
    ----------
    total_weight
        The sum of the weights that the likelihood gave the subjects.
    n_without_scores
        The subjects who have events alone.
    n_cut_off
        The cases whose event lies between two visits, of which the later was left out.
    digest
        Equal for two results exactly when they model the same scores and events.
    covariate_digest
        The same for those with the model's covariates. None if it is not known.
    seen, seen_by_class
        The ranges of the data and, with several classes, of each one's.
    """

    n_subjects: int
    weighting: Weighting
    total_weight: float
    n_scores: dict[str, int]
    n_events: dict[str, int]
    n_without_scores: int
    n_cut_off: int
    time_range: tuple[float, float]
    flow: pd.DataFrame
    digest: str
    covariate_digest: str | None
    seen: Seen
    seen_by_class: tuple[Seen, ...]

    @classmethod
    def of(
        cls, mixture: Mixture, cohort: Cohort, class_probabilities: np.ndarray | None = None
    ) -> "Sample":
        """Summarise the part of a cohort that a model describes.

        Parameters
        ----------
        mixture, cohort
            The model and its training data.
        class_probabilities
            ``[subject, class]``, at the estimates.

        Returns
        -------
        Sample
        """
        markers = list(mixture.model.links)
        scores = model_scores(mixture.model, cohort)
        n_events = {}
        times = [scores.time]
        outcome = mixture.columns.outcome
        events = cohort.events
        if outcome is not None and events is not None:
            episodes = outcome.episodes(events)
            n_events = {name: int(episodes[name].happened.sum()) for name in outcome.transitions}
            times += [events.entry, events.end]
        by_class: tuple[Seen, ...] = ()
        if class_probabilities is not None:
            by_class = seen_by_class(mixture, cohort, scores, class_probabilities)
        n_scored = np.count_nonzero(np.bincount(scores.subject))
        hashes = _subject_hashes(mixture, cohort, scores, cohort.likelihood_weights)
        return cls(
            n_subjects=len(cohort),
            weighting=_weighting(cohort),
            total_weight=float(cohort.likelihood_weights.sum()),
            n_scores={name: int((scores.marker == k).sum()) for k, name in enumerate(markers)},
            n_events=n_events,
            n_without_scores=int(len(cohort) - n_scored) if markers else 0,
            n_cut_off=int(cohort.has_visit_cut_off.sum()) if markers else 0,
            time_range=(float(np.concatenate(times).min()), float(np.concatenate(times).max())),
            flow=cohort.flow(),
            digest=_digest(hashes),
            covariate_digest=_digest(hashes + _covariate_hashes(mixture, cohort, scores)),
            seen=Seen.of(mixture, cohort, scores, np.ones(len(cohort))),
            seen_by_class=by_class,
        )

    def is_of(self, mixture: Mixture, cohort: Cohort) -> bool:
        """Whether a cohort has these scores, events, weights and covariates.

        Parameters
        ----------
        mixture
            The model, which says which of them count.
        cohort
            The data in question.

        Returns
        -------
        bool
        """
        scores = model_scores(mixture.model, cohort)
        covariates = _covariate_hashes(mixture, cohort, scores)
        # Format 1 left sampling weights unscaled, as counts are.
        for weighted in (cohort, cohort.as_counts()):
            hashes = _subject_hashes(mixture, cohort, scores, weighted.likelihood_weights)
            if _digest(hashes) == self.digest:
                return self.covariate_digest in (None, _digest(hashes + covariates))
        return False

    def weighted_alike(self, cohort: Cohort) -> Cohort:
        """The cohort, with its weights taken as counts if they were here.

        Parameters
        ----------
        cohort
            Any cohort.

        Returns
        -------
        Cohort
        """
        return cohort.as_counts() if self.weighting == "counts" else cohort

    def describe(self) -> list[str]:
        """The counts, in words.

        Returns
        -------
        list of str
            The lines that a result prints.
        """
        counts = [f"{self.n_subjects:,} subjects"]
        counts += [f"{n:,} scores of {name}" for name, n in self.n_scores.items()]
        counts += [f"{n:,} {name.replace('_', ' ')}" for name, n in self.n_events.items()]
        lines = [", ".join(counts)]
        if self.weighting == "sampling":
            lines.append("With sampling weights")
        if self.weighting == "counts":
            lines.append(f"With counts: they stand for {self.total_weight:,.10g} subjects")
        if self.n_without_scores:
            lines.append(f"Kept with no score: {_counted(self.n_without_scores, 'subject')}")
        left_out = [
            f"{_counted(subjects, 'subject') if subjects else _counted(visits, 'visit')} ({reason})"
            for reason, subjects, visits in self.flow.iloc[1:-1].itertuples()
        ]
        if left_out:
            lines.append(f"Left out: {'; '.join(left_out)}")
        if self.n_cut_off:
            lines.append(
                f"{_counted(self.n_cut_off, 'case')} lost the first visit after their event: the "
                "diagnosis visit, if the event's time is a midpoint"
            )
        return lines


def _weighting(cohort: Cohort) -> Weighting:
    if cohort.weights is None:
        return "none"
    return "counts" if cohort.weights_are_counts else "sampling"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _subject_hashes(
    mixture: Mixture, cohort: Cohort, scores: Scores, weights: np.ndarray
) -> np.ndarray:
    """Sums of hashes, so that the order of subjects and of markers does not count."""
    by_subject = [weights]
    outcome = mixture.columns.outcome
    if outcome is not None and cohort.events is not None:
        follows_the_ill = DEATH_AFTER_ONSET in outcome.transitions
        by_subject += [*cohort.events, np.full(len(cohort), follows_the_ill)]
    hashes = _hashes(*by_subject)
    np.add.at(hashes, scores.subject, _hashes(scores.time, scores.value))
    return hashes


def _covariate_hashes(mixture: Mixture, cohort: Cohort, scores: Scores) -> np.ndarray:
    """Each subject's covariates, and which marker each of their scores is of."""
    hashes = np.zeros(len(cohort), np.uint64)
    np.add.at(hashes, scores.subject, _hashes(scores.time, scores.value, scores.marker))
    for number, name in enumerate(sorted(mixture.covariates)):
        column, subject = cohort.as_modelled(name, scores)
        time = scores.time if cohort.varies(name) else 0 * subject
        own = _hashes(np.full(len(subject), number), time, _as_numbers(column))
        np.add.at(hashes, subject, own)
    return hashes


def _as_numbers(column: pd.Series) -> np.ndarray:
    """A number for each value, whatever type the column has."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float)
    places, cells = distinct(column)
    return np.array([_text_as_number(meaning(cell)) for cell in cells], float)[places]


def _text_as_number(value: float | str) -> float:
    if not isinstance(value, str):
        return value
    return int.from_bytes(hashlib.sha256(value.encode()).digest()[:4])


def _hashes(*columns: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits = (np.asarray(column, float).round(8) + 0.0).view(np.uint64)
        hashes = pd.util.hash_array(hashes ^ bits)
    return hashes


def _digest(hashes: np.ndarray) -> str:
    return hashlib.sha256(np.sort(hashes).tobytes()).hexdigest()
