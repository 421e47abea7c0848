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
SCORES_TO_A_LEVEL = 10  # with this many to each distinct value, the scores are discrete


class Pile(TypedDict):
    """Many scores at one end of the observed range."""

    score: float
    share: float
    is_mode: bool  # whether the next value in has fewer


class ScoreFacts(TypedDict):
    """How a marker's training scores lie, and whether its link was chosen from them."""

    n_scores: float
    n_distinct: int
    are_whole: bool
    step: float  # between the closest values, if they are whole or few; and else 0
    lowest: Pile | None  # None for a few scores, so that a saved model holds no one's own
    highest: Pile | None
    was_chosen: bool


def describe_scores(scores: np.ndarray, weights: np.ndarray, was_chosen: bool) -> ScoreFacts:
    """The facts of scores that are not all the same. Each counts as its subject does."""
    values, places = np.unique(scores, return_inverse=True)
    counts = np.bincount(places, weights)

    are_whole = bool((values == values.round()).all())
    are_few = len(values) <= min(MOST_STEPS, counts.sum() / SCORES_TO_A_LEVEL)

    def pile(end: int, inner: int) -> Pile | None:
        if counts[end] < PILE_COUNT:
            return None
        share, is_mode = float(counts[end] / counts.sum()), bool(counts[end] > counts[inner])
        return {"score": float(values[end]), "share": share, "is_mode": is_mode}

    return {
        "n_scores": float(counts.sum()),
        "n_distinct": len(values),
        "are_whole": are_whole,
        "step": float(np.diff(values).min()) if are_whole or are_few else 0.0,
        "lowest": pile(0, 1),
        "highest": pile(-1, -2),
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
    return Censored(low, high, continuous, facts["step"])


def reason_for(facts: ScoreFacts, link: Link) -> str:
    """Why `called_for` gave this link, as the end of a sentence."""
    if isinstance(link, Ordinal):
        return f"it has {facts['n_distinct']} levels"
    return (
        _piles(facts, _is_end) or f"it has many values, and no end holds {PILE_SHARE:.0%} of them"
    )


def risk_of(name: str, facts: ScoreFacts, link: Link) -> str | None:
    """What it risks to take these scores as continuous, if anything."""
    if isinstance(link, Censored) and not link.step and facts["step"]:
        return (
            f"{name} is rounded, so a score at an end also stands for some inside it, and its link "
            f"does not allow for that. This inflates the variances. Give it step={facts['step']:g}."
        )
    if link.has_edges:
        return None
    risks = "which biases the slopes and variances, and can invent classes"
    if facts["n_distinct"] <= MOST_ORDINAL_LEVELS:
        return (
            f"{name} has only {facts['n_distinct']} levels but its link takes it as continuous, "
            f"{risks}. Use jm.links.Ordinal()."
        )
    if piles := _piles(facts, _is_notable):
        remedy = "Rounded or jm.links.Censored" if facts["are_whole"] else "Censored"
        return (
            f"The link of {name} takes it as continuous, but {piles}, {risks}. Put the link "
            f"inside jm.links.{remedy}."
        )
    return None


def _is_end(pile: Pile) -> bool:
    return pile["share"] >= PILE_SHARE


def _is_notable(pile: Pile) -> bool:
    return _is_end(pile) or (pile["share"] >= NOTABLE_SHARE and pile["is_mode"])


def _piles(facts: ScoreFacts, is_chosen: Callable[[Pile], bool]) -> str:
    piles = [pile for pile in (facts["lowest"], facts["highest"]) if pile and is_chosen(pile)]
    return " and ".join(f"{x['share']:.0%} of its scores are {x['score']:g}" for x in piles)
