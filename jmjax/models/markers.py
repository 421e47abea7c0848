"""What a model's markers leave to the data: their links, their levels and their directions."""

from collections.abc import Mapping
from typing import NamedTuple, NotRequired, Protocol, Self, TypedDict, TypeVar

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort, Scores
from jmjax.errors import DataError, ModelError
from jmjax.links import Link, Ordinal
from jmjax.links.base import LinkFacts
from jmjax.links.choice import ScoreFacts, called_for, describe_scores, reason_for
from jmjax.models.measurement import Measurement
from jmjax.models.measurement_map import anchor_of, has_own_scale
from jmjax.models.serial_correlation import SerialCorrelation, SerialFacts

CLEAR = 4.0  # standard errors, from which a sign leaves no doubt
CONTRARY = 2.0  # and from which the opposite sign of the other evidence raises some


class HasMarkers(Protocol):
    """The part of a model's description that concerns its markers."""

    @property
    def links(self) -> Mapping[str, Link]:
        """By marker. One that is named alone has the link for continuous scores."""

    @property
    def named_alone(self) -> list[str]:
        """The markers that were given no link."""

    @property
    def serial(self) -> str | None:
        """The kind of serial correlation."""

    def with_links(self, links: Mapping[str, Link]) -> Self:
        """The model with these links written in."""


M = TypeVar("M", bound=HasMarkers)


class MarkerFacts(TypedDict):
    """What was learnt of the markers. Files of version 1 have only `links`.

    `Directions` describes `doubtful`, which the likelihood must still decide, and `contrary`.
    The `undecided` are those that it could not.
    """

    links: dict[str, LinkFacts]
    scores: NotRequired[dict[str, ScoreFacts]]
    serial: NotRequired[SerialFacts]
    doubtful: NotRequired[tuple[str, ...]]
    contrary: NotRequired[tuple[str, ...]]
    undecided: NotRequired[tuple[str, ...]]


class Directions(NamedTuple):
    """The markers that seem to fall as the process rises, and those whose direction is unclear."""

    falling: tuple[str, ...]
    doubtful: tuple[str, ...]
    contrary: tuple[str, ...]  # those that clearly fall, but whose identity link cannot


def model_scores(model: HasMarkers, cohort: Cohort) -> Scores:
    """The scores of a model's markers, with any named levels as their places."""
    return cohort.scores(list(model.links), _named_levels(model.links))


def weighted_scores(cohort: Cohort, scores: Scores, marker: int) -> tuple[np.ndarray, np.ndarray]:
    """One marker's scores, and their subjects' weights."""
    is_own = scores.marker == marker
    return scores.value[is_own], cohort.likelihood_weights[scores.subject[is_own]]


def learn_markers(model: M, cohort: Cohort) -> tuple[M, MarkerFacts]:
    """The model with any links chosen, and what those learn."""
    model, of_scores = _with_chosen_links(model, cohort)
    scores = model_scores(model, cohort)
    of_links = Measurement.learn(model.links, scores, cohort.ids)
    facts: MarkerFacts = {"links": of_links, "scores": of_scores}
    if model.serial:
        facts["serial"] = SerialCorrelation.learn(scores.time)
    return model, facts


def _with_chosen_links(model: M, cohort: Cohort) -> tuple[M, dict[str, ScoreFacts]]:
    """The model with the links and levels that its scores call for, and how those scores lie."""
    links = dict(model.links)
    for name, link in model.links.items():
        is_open = name in model.named_alone or link == Ordinal()
        if is_open and (categories := _ordered_categories(cohort.by_visit(name))):
            links[name] = Ordinal(categories)

    scores = cohort.scores(list(links), _named_levels(links))
    facts = {}
    for marker, name in enumerate(links):
        values, weights = weighted_scores(cohort, scores, marker)
        if not len(values) or values.min() == values.max():
            raise DataError(f"The marker {name!r} has no scores, or they are all the same.")
        facts[name] = describe_scores(values, weights, was_chosen=name in model.named_alone)
        if name in model.named_alone and not links[name].has_edges:
            links[name] = called_for(facts[name], links[name])
        if model.serial and links[name].has_edges and name in model.named_alone:
            raise ModelError(
                f"Serial correlation needs continuous links, but {name} calls for {links[name]}, "
                f"since {reason_for(facts[name], links[name])}. Leave out serial=, or write a "
                "continuous link for it."
            )
    return model.with_links(links), facts


def guess_directions(links: Mapping[str, Link], scores: Scores) -> Directions:
    """From how each marker goes with the anchor."""
    names, anchor = list(links), anchor_of(list(links.values()))
    falling, doubtful, contrary = [], [], []
    for marker, name in enumerate(names):
        if marker == anchor:
            continue
        agreements = _agreements(scores, anchor, marker)
        strongest = max(agreements, key=abs)
        is_clear = abs(strongest) >= CLEAR and min(agreements * np.sign(strongest)) >= -CONTRARY
        if not has_own_scale(links[name]):
            if is_clear and strongest < 0:
                contrary.append(name)
            continue
        if strongest < 0:
            falling.append(name)
        if not is_clear:
            doubtful.append(name)
    return Directions(tuple(falling), tuple(doubtful), tuple(contrary))


class _Variation(NamedTuple):
    """A marker's mean by subject, its distance from that by visit, and its trend's strength."""

    levels: np.ndarray
    deviations: np.ndarray
    trend: float


def _agreements(scores: Scores, first: int, second: int) -> np.ndarray:
    """In standard errors, how two markers go together: between subjects, within, and over time."""
    one, other = _variation(scores, first), _variation(scores, second)
    levels = np.stack([one.levels, other.levels])
    both = levels[:, ~np.isnan(levels).any(0)]
    between = _association(*(both - both.mean(1, keepdims=True))) if both.size else 0.0
    over_time = np.sign(one.trend * other.trend) * min(abs(one.trend), abs(other.trend))
    return np.array([between, _association(one.deviations, other.deviations), over_time])


def _variation(scores: Scores, marker: int) -> _Variation:
    own = scores.marker == marker
    subject, size = scores.subject[own], scores.subject.max() + 1
    counts = np.bincount(subject, minlength=size)

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(subject, values, size) / np.where(counts > 0, counts, np.nan)

    value, time = scores.value[own], scores.time[own]
    levels = means(value)
    deviations = value - levels[subject]
    by_visit = np.bincount(scores.visit[own], deviations, scores.visit.max() + 1)
    return _Variation(levels, by_visit, _association(deviations, time - means(time)[subject]))


def _association(first: np.ndarray, second: np.ndarray) -> float:
    """The sum of the products of two centred variables, in standard errors."""
    products = first * second
    return float(products.sum() / np.sqrt(products @ products + 1e-300))


def _named_levels(links: Mapping[str, Link]) -> dict[str, list[float | str]]:
    return {name: list(link.named_levels) for name, link in links.items() if link.named_levels}


def _ordered_categories(column: pd.Series) -> list[float | str]:
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    cells = column.cat.categories.tolist() if is_ordered else []
    categories = [x if isinstance(x, int | float) else str(x) for x in cells]  # as from pd.cut
    return categories if len(categories) > 1 else []
