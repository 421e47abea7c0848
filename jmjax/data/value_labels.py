"""What value labels say of a column of numbers: which are not answers, and whether it is a factor.

A label's words decide where they can. Otherwise the number does: codes are written 99 or -9, and
stand apart from the real values, while the labelled end of a scale continues them.
"""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

FEWEST_CATEGORIES = 3

# Each must be a whole phrase of the label: "refused treatment" and "cause unknown" are outcomes.
_NO_ANSWER = re.compile(
    r"((respondent|subject|participant|patient) )?(refus(ed|al|es|é)?|declined)( to answer)?"
    r"|(do|does|did)(n.?t| not) (know|remember|answer|apply)|can(no|.?)t (say|tell|remember)"
    r"|(system |user )?missing( value| data)?|unknown|unsure|inapplicable|inap|skip(ped)?|invalid"
    r"|not (applicable|answered|asked|ascertained|assessed|administered|available|collected|done"
    r"|known|measured|recorded|reported|stated|sure|tested|in universe)"
    r"|no (answer|response|data|information)|non.?response|prefers? not to (say|answer)"
    r"|n\.?a\.?|d\.?k\.?|nsp|ne sai[st] pas|refus de répondre|(non.|sans )réponse|sans objet"
    r"|(valeur |donnée )?manquante?|inconnue?|non (renseigné|concerné|applicable|fait|mesuré)e?"
    r"|keine angabe|weiss nicht|verweigert|trifft nicht zu|unbekannt|fehlend"
    r"|no sabe|no contesta|no responde|desconocido|non so|non risponde|weet niet|onbekend"
)
_BETWEEN_PHRASES = re.compile(r"[/,;:()\[\]]| - | or | ou ")
_NUMBERING = re.compile(r"^[\[(]?-?[0-9]+ ?[\]).:=-] ?")  # as in "[-1] refused" or "9. refused"
_ON_THE_SCALE = re.compile(
    r"[0-9<>≤≥+]|\b(best|worst|better|worse|top|bottom|highest|lowest|max\w*|min(imum|imal)?"
    r"|more|less|fewer|older|younger|over|under|above|below|very|extreme\w*|strongly|completely"
    r"|totally|always|perfect\w*|excellent|severe|plus|moins|très|pire|meilleure?)\b"
)
_LIKE_A_CODE = re.compile(r"-.*|[789]|9+[0-9]|8+[0-9]|7{2,}|6{2,}|[89]+\.[89]+")
_NINES = re.compile(r"-.*|9+[5-9]|9+\.9+")


def apply_labels(column: pd.Series, labels: Mapping[float, str]) -> pd.Series:
    """The numbers without their codes, as a category if three or more remain, all labelled."""
    values = np.sort(column.dropna().unique())
    is_labelled = np.isin(values, list(labels))
    wording = {value: _wording(labels[value]) for value in values[is_labelled].tolist()}
    if is_labelled.all():
        codes = _codes_among_levels(wording)
    else:
        codes = _codes_among_numbers(wording, values[~is_labelled])
    column = column.mask(column.isin(codes))

    levels = values[~np.isin(values, codes)]
    if not is_labelled.all() or len(levels) < FEWEST_CATEGORIES:
        return column
    if (levels == levels.round()).all():
        levels = levels.astype(np.int64)
    places = pd.Index(levels).get_indexer(column)
    return pd.Series(pd.Categorical.from_codes(places, levels), column.index)


def _wording(label: str) -> str:
    return _NUMBERING.sub("", " ".join(label.casefold().split()))


def means_no_answer(label: str) -> bool:
    """Whether a label says that there is no value, as "Refused" or "Don't know" do."""
    phrases = _BETWEEN_PHRASES.split(_wording(label).replace("n/a", "na"))
    return any(_NO_ANSWER.fullmatch(phrase.strip()) for phrase in phrases)


def _is_written(pattern: re.Pattern[str], value: float) -> bool:
    return bool(pattern.fullmatch(f"{value:.15g}"))


def _codes_among_levels(wording: Mapping[float, str]) -> list[float]:
    """Where all is labelled, 9 = "refused" is a code, but 3 = "unknown" and 9 = "other" are not."""
    suspects = [
        value
        for value, words in wording.items()
        if means_no_answer(words) and _is_written(_LIKE_A_CODE, value)
    ]
    others = wording.keys() - suspects
    lowest = min(others, default=np.inf)
    highest = max(others, default=-np.inf)
    return [value for value in suspects if not lowest < value < highest]


def _codes_among_numbers(wording: Mapping[float, str], unlabelled: np.ndarray) -> list[float]:
    """The labelled values that are no measurement, beside sorted ones that have no label."""
    codes = []
    lowest = unlabelled[0]
    highest = unlabelled[-1]
    # Going outwards, each value found to be real widens the range that the next must stand out of.
    for value in sorted(wording, key=lambda value: abs(value - unlabelled[0])):
        is_inside = lowest < value < highest
        if means_no_answer(wording[value]):
            # "Don't know" can be the middle of a short scale, but not a weight of 99 kg.
            is_code = not is_inside or (abs(value) > 9 and _is_written(_LIKE_A_CODE, value))
        elif is_inside or _ON_THE_SCALE.search(wording[value]):
            is_code = False
        else:
            is_code = _stands_apart(value, lowest, highest, wording)
        if is_code:
            codes.append(value)
        else:
            lowest = min(lowest, value)
            highest = max(highest, value)
    return codes


def _stands_apart(
    value: float, lowest: float, highest: float, labelled: Mapping[float, str]
) -> bool:
    """Whether a value outside the real ones is a code, going by the numbers alone."""
    if not _is_written(_LIKE_A_CODE, value):
        return False
    gap = max(lowest - value, value - highest)
    is_far = gap > max(highest - lowest, 1)
    if value < 0:
        is_end_of_scale = -value in labelled and -value >= highest and value >= -5
        return not is_end_of_scale and (lowest >= 0 or is_far)
    if value < lowest:
        return False
    if _is_written(_NINES, value):
        return gap > 1
    # A labelled bottom makes 7, 8 or 9 the top of a short scale.
    return is_far and not (value <= 9 and lowest in labelled)
