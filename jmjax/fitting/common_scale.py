"""Models whose links differ, put on one scale so that their likelihoods can be compared.

A density cannot be compared with a probability, and a flexible link earns unbounded density by
spiking at tied scores. So each link is rounded, or censored, as the scores are.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.links import Censored, Link, Rounded
from jmjax.links.base import LinkFacts
from jmjax.links.choice import ScoreFacts, are_discrete, describe_scores
from jmjax.models.markers import model_scores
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
            if len(set(links)) > 1 and link.has_density and may_tie:
                own[name] = links
        found.append(own)
    return found


def recast(mixture: Mixture, markers: Mapping[str, list[Link]], cohort: Cohort) -> Mixture:
    """The model with those markers' links rounded or censored, on the same scale of theta."""
    scores = model_scores(mixture.model, cohort)
    links, facts = dict(mixture.model.links), dict(mixture.constants["links"])
    for marker, name in enumerate(links):
        if name in markers:
            values = scores.value[scores.marker == marker]
            weights = cohort.likelihood_weights[scores.subject[scores.marker == marker]]
            described = describe_scores(values, weights, was_chosen=False)
            links[name], facts[name] = _recast(
                links[name], facts[name], markers[name], values, described
            )
    if links == dict(mixture.model.links):
        return mixture
    model = mixture.model.with_links(links)
    constants = mixture.constants | {"links": facts}
    parts = (mixture.columns, mixture.designs, constants, mixture.time_varying)
    return type(mixture)(model, *parts, mixture.refinement)


def _link_of(mixture: Mixture, name: str, place: int) -> Link:
    """By the marker's name, or by its place if the column is called otherwise there."""
    links = mixture.model.links
    return links.get(name) or list(links.values())[min(place, len(links) - 1)]


def _recast(
    link: Link, facts: LinkFacts, rivals: list[Link], scores: np.ndarray, described: ScoreFacts
) -> tuple[Link, LinkFacts]:
    if are_discrete(described) or not all(rival.has_density for rival in rivals):
        levels = np.unique(scores)
        is_every_whole = described["are_whole"] and np.gcd.reduce(np.diff(levels).astype(int)) == 1
        rounded = Rounded(link.continuous, None if is_every_whole else levels.tolist())
        return rounded, rounded.with_levels(facts, scores)

    censored = [rival for rival in rivals if isinstance(rival, Censored)]
    low = scores.min() if any(rival.low == scores.min() for rival in censored) else None
    high = scores.max() if any(rival.high == scores.max() for rival in censored) else None
    return link if low is None and high is None else Censored(
        low, high, link.continuous, max(x.step for x in censored)
    ), facts
