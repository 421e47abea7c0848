"""Numbers as they are written, with either decimal mark, and logicals."""

import re
from collections.abc import Iterable
from numbers import Real

OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \xa0\u202f'\u2019"
NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_SPACERS}][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?[Ii]nf"
    )
    for mark, other in OTHER_MARK.items()
}
AS_PYTHON_NUMBER = {
    mark: str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(other + _SPACERS))
    for mark, other in OTHER_MARK.items()
}
# Read as numbers, ids with a leading zero or with more digits than a float holds could merge.
IDENTIFIER = re.compile(r"0[0-9]+|[0-9]{16,}")
NUMBER_OR_DATE = re.compile(r"[-+]?[0-9][-0-9.,/: ]*")
LOGICALS = {"true": True, "false": False, "vrai": True, "faux": False}
_FROM_FULL_WIDTH = {ord(character) + 0xFEE0: character for character in "0123456789+-.,"}


def readings(text: str) -> list[float]:
    """The numbers that the text may stand for: with a decimal point, then with a comma."""
    if IDENTIFIER.fullmatch(text):
        return []
    marks = [mark for mark, number in NUMBER.items() if number.fullmatch(text)]
    return [float(text.translate(AS_PYTHON_NUMBER[mark])) for mark in marks]


def are_numbers(cells: Iterable[object], decimal: str) -> bool:
    """Whether every cell is None, a number, or text that spells one with this decimal mark."""
    return all(
        NUMBER[decimal].fullmatch(cell) and not IDENTIFIER.fullmatch(cell)
        if isinstance(cell, str)
        else cell is None or isinstance(cell, Real)
        for cell in cells
    )


def in_plain_digits(text: str) -> str:
    """A number typed on an East Asian keyboard in ASCII, and any other text as it is."""
    plain = text.translate(_FROM_FULL_WIDTH)
    return plain if plain != text and readings(plain) else text
