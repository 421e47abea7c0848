"""Models whose links differ, put on one scale so that their likelihoods can be compared.

A density cannot be compared with a probability, and a flexible link earns unbounded density by
spiking at tied scores. So each link is rounded, or censored, as the scores are.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError
from jmjax.links import Censored, Link, Rounded
from jmjax.links.choice import are_discrete, describe_scores
from jmjax.models.markers import model_scores, weighted_scores
from jmjax.models.mixture import Mixture


def markers_to_recast(mixtures: Sequence[Mixture]) -> list[dict[str, list[Link]]]:
    """For each model, its markers whose likelihood may not be on the others' scale.

    Each comes with the links that all the models give it.
    """
    found: list[dict[str, list[Link]]] = []
    for mixture in mixtures:
        own = {}
        for place, (name, link) in enumerate(mixture.model.links.items()):
            links = [_link_of(other, name, place) for other in mixtures]
            facts = mixture.constants.get("scores", {}).get(name)
            may_tie = facts is None or are_discrete(facts) or any(x.has_edges for x in links)
            are_alike = len(set(links)) == 1 or all(other.is_straight for other in links)
            if link.has_density and may_tie and not are_alike:
                own[name] = links
        found.append(own)
    return found


def recast(mixture: Mixture, markers: Mapping[str, list[Link]], cohort: Cohort) -> Mixture:
    """The model with those markers' links rounded or censored, on the same scale of theta."""
    scores = model_scores(mixture.model, cohort)
    links, facts = dict(mixture.model.links), dict(mixture.constants["links"])
    for marker, name in enumerate(links):
        if name not in markers:
            continue
        values, weights = weighted_scores(cohort, scores, marker)
        described = describe_scores(values, weights, was_chosen=False)
        if are_discrete(described) or not all(rival.has_density for rival in markers[name]):
            rounded = _as_rounded(links[name], values, described["are_whole"])
            links[name], facts[name] = rounded, rounded.with_levels(facts[name], values)
        else:
            links[name] = _as_censored(links[name], values, markers[name])
    if links == dict(mixture.model.links):
        return mixture
    if mixture.model.serial:
        raise ModelError("A model with serial correlation gives none.")
    model = mixture.model.with_links(links)
    constants = mixture.constants | {"links": facts}
    parts = (mixture.columns, mixture.designs, constants, mixture.time_varying)
    return type(mixture)(model, *parts, *mixture.fineness)


def _link_of(mixture: Mixture, name: str, place: int) -> Link:
    """By the marker's name, or by its place if the column is called otherwise there."""
    links = mixture.model.links
    return links.get(name) or list(links.values())[min(place, len(links) - 1)]


def _as_rounded(link: Link, scores: np.ndarray, are_whole: bool) -> Rounded:
    """To the whole numbers, or else to the values that occur."""
    levels = np.unique(scores)
    takes_every_whole = are_whole and np.gcd.reduce(np.diff(levels).astype(int)) == 1
    return Rounded(link.continuous, None if takes_every_whole else levels.tolist())


def _as_censored(link: Link, scores: np.ndarray, rivals: list[Link]) -> Link:
    """At each end of the scores that some rival censors."""
    censored = [rival for rival in rivals if isinstance(rival, Censored)]
    low, high = (
        end if any(rival.is_end(end) for rival in censored) else None
        for end in (scores.min(), scores.max())
    )
    if low is None and high is None:
        return link
    return Censored(low, high, link.continuous, max(rival.step for rival in censored))
