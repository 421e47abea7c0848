"""The one decimal mark of a file, as its numbers show it."""

from collections.abc import Mapping, Sequence

from jmjax.data.numerals import NUMBER, OTHER_MARK, are_numbers
from jmjax.errors import FileError

Examples = dict[str, str]  # by mark, words that point to a number which only this mark can read

_REMEDY = "Pass decimal='.' or decimal=',' to say which mark is the decimal one."


def marks_shown(columns: Mapping[str, Sequence[object]]) -> Examples:
    """The decimal marks that some column of numbers needs."""
    examples: Examples = {}
    for name, cells in columns.items():
        text = [cell for cell in cells if isinstance(cell, str)]
        if not all(NUMBER["."].fullmatch(cell) or NUMBER[","].fullmatch(cell) for cell in text):
            continue
        for mark, other in OTHER_MARK.items():
            if example := next((cell for cell in text if not NUMBER[other].fullmatch(cell)), None):
                examples.setdefault(mark, f"column {name!r} holds {example!r}")
    return examples


def find_mark(
    columns: Mapping[str, Sequence[object]], seen: Examples, comma_separated: bool
) -> str:
    """The mark that the columns and the examples `seen` elsewhere agree on."""
    marks = marks_shown(columns) | seen
    if len(marks) == 2:
        raise FileError(
            f"{marks['.']} but {marks[',']}. {_REMEDY} Columns that use the other stay text."
        )
    decimal = next(iter(marks), ".")
    if comma_separated and "." in marks:
        return decimal
    # Between commas a point is the decimal mark, unless the file shows otherwise.
    doubtful = OTHER_MARK[decimal] if marks or comma_separated else ".,"
    for name, cells in columns.items():
        if not (are_numbers(cells, ".") and are_numbers(cells, ",")):
            continue
        for cell in cells:
            if isinstance(cell, str) and any(mark in cell for mark in doubtful):
                raise FileError(
                    f"column {name!r} holds {cell!r}, which may have decimals or thousands. "
                    + _REMEDY
                )
    return decimal
