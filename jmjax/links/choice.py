"""The link that a marker's scores call for, and what a continuous one risks."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np

from jmjax.links.base import Link
from jmjax.links.coarse import Censored
from jmjax.links.ordinal import Ordinal

MOST_ORDINAL_LEVELS = 7
PILE_SHARE = 0.1  # of the scores at one end, from which it is a floor or a ceiling
PILE_COUNT = 10
NOTABLE_SHARE = 0.03  # a smaller pile can still be taken for a class in a large cohort
MOST_STEPS = 100  # of a scale whose rounding counts, though its scores are not whole
STRAY = (
    0.2  # a value with under this share of a neighbour's scores is off the scale, as if prorated
)
SCORES_TO_A_LEVEL = 10  # with this many to each distinct value, the scores are discrete


class Pile(TypedDict):
    """Many scores at one end of the observed range."""

    score: float
    share: float
    step: float  # to the next value in, if the scores are rounded; and else 0
    is_mode: bool  # whether the next value in has fewer


class ScoreFacts(TypedDict):
    """How a marker's training scores lie, and whether its link was chosen from them."""

    n_scores: float
    n_distinct: int
    are_whole: bool
    lowest: Pile | None  # None for a few scores, so that a saved model holds no one's own
    highest: Pile | None
    was_chosen: bool


def describe_scores(scores: np.ndarray, weights: np.ndarray, was_chosen: bool) -> ScoreFacts:
    """The facts of scores that are not all the same. Each counts as its subject does."""
    values, places = np.unique(scores, return_inverse=True)
    counts = np.bincount(places, weights)

    are_whole = bool((values == values.round()).all())
    are_few = len(values) <= min(MOST_STEPS, counts.sum() / SCORES_TO_A_LEVEL)

    def pile(inwards: np.ndarray, held: np.ndarray) -> Pile | None:
        if held[0] < PILE_COUNT:
            return None
        neighbour = 1 + np.argmax(held[1:4] >= STRAY * held[1:4].max())
        return {
            "score": float(inwards[0]),
            "share": float(held[0] / held.sum()),
            "step": float(abs(inwards[neighbour] - inwards[0])) if are_whole or are_few else 0.0,
            "is_mode": bool(held[0] > held[neighbour]),
        }

    return {
        "n_scores": float(counts.sum()),
        "n_distinct": len(values),
        "are_whole": are_whole,
        "lowest": pile(values, counts),
        "highest": pile(values[::-1], counts[::-1]),
        "was_chosen": was_chosen,
    }


def are_discrete(facts: ScoreFacts) -> bool:
    """Whether the scores are whole numbers, or mostly ties."""
    return facts["are_whole"] or facts["n_scores"] >= SCORES_TO_A_LEVEL * facts["n_distinct"]


def called_for(facts: ScoreFacts, continuous: Link) -> Link:
    """`Ordinal` for a few values, `Censored` at a pile, and else the continuous link."""
    if facts["n_distinct"] <= MOST_ORDINAL_LEVELS:
        return Ordinal()
    low, high = (
        pile["score"] if pile and _is_end(pile) else None
        for pile in (facts["lowest"], facts["highest"])
    )
    if low is None and high is None:
        return continuous
    return Censored(low, high, continuous, min(pile["step"] for pile in _piles(facts, _is_end)))


def reason_for(facts: ScoreFacts, link: Link) -> str:
    """Why `called_for` gave this link, as the end of a sentence."""
    if isinstance(link, Ordinal):
        return f"it has {facts['n_distinct']} levels"
    return (
        _in_words(_piles(facts, _is_end))
        or f"it has many values, and no end holds {PILE_SHARE:.0%} of them"
    )


def risk_of(name: str, facts: ScoreFacts, link: Link, is_serial: bool) -> str | None:
    """What it risks to take these scores, or some of them, as continuous."""
    if not link.has_density:
        return None
    risks = "which biases the slopes and variances, and can invent classes."
    first = "Leave out serial=, and use" if is_serial else "Use"
    if facts["n_distinct"] <= MOST_ORDINAL_LEVELS:
        problem = f"{name} has only {facts['n_distinct']} levels but is taken as continuous"
        return f"{problem}, {risks} {first} jm.links.Ordinal()."

    notable = _piles(facts, _is_notable)
    exact = [
        pile for pile in notable if not (isinstance(link, Censored) and link.is_end(pile["score"]))
    ]
    if exact:
        remedy = "jm.links.Rounded, or " * facts["are_whole"] + "jm.links.Censored there"
        return f"{name} is taken as continuous where {_in_words(exact)}, {risks} {first} {remedy}."
    step = min((pile["step"] for pile in notable), default=0)
    if isinstance(link, Censored) and step and not link.step:
        return (
            f"{name} is rounded, so a score at an end also stands for some inside it, and its link "
            f"does not allow for that. This inflates the variances. Give it step={step:g}."
        )
    return None


def _is_end(pile: Pile) -> bool:
    return pile["share"] >= PILE_SHARE


def _is_notable(pile: Pile) -> bool:
    return _is_end(pile) or (pile["share"] >= NOTABLE_SHARE and pile["is_mode"])


def _piles(facts: ScoreFacts, is_chosen: Callable[[Pile], bool]) -> list[Pile]:
    return [pile for pile in (facts["lowest"], facts["highest"]) if pile and is_chosen(pile)]


def _in_words(piles: list[Pile]) -> str:
    return " and ".join(f"{x['share']:.0%} of its scores are {x['score']:g}" for x in piles)
