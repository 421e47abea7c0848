"""Finding a column by name, as it may have been typed in another file."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable

import pandas as pd
from pandas.api.types import is_hashable

from jmjax.errors import DataError, first_few, suggestion


def composed(text: str) -> str:
    """Make each accented letter one character.

    Parameters
    ----------
    text
        With its accents stored in any way.

    Returns
    -------
    str
        In Unicode's form NFC.
    """
    return unicodedata.normalize("NFC", text)


def matching(name: Hashable, available: Iterable[Hashable]) -> Hashable | None:
    """Find a column by its name.

    Parameters
    ----------
    name, available
        The name asked for, and the columns.

    Returns
    -------
    Hashable or None
        The column of this name, or else the only one that differs from it in letter case or accent
        form.
    """
    available = list(dict.fromkeys(available))
    if not is_hashable(name):
        return None
    if name in available:
        return name
    alike = [column for column in available if _plain(column) == _plain(name)]
    return alike[0] if len(alike) == 1 else None


def respelt(table: pd.DataFrame, names: Collection[Hashable]) -> pd.DataFrame:
    """Spell a table's columns as some names do.

    Parameters
    ----------
    table, names
        A table, which is not changed, and the spellings wanted.

    Returns
    -------
    pandas.DataFrame
        With each `matching` column renamed.
    """
    # A column that has one of the names already is never taken for another.
    present = list(table)
    spare = [column for column in present if column not in names]
    found = {matching(name, spare): name for name in names if name not in present}
    found.pop(None, None)
    return table.rename(columns=found) if found else table


def missing_column(name: object, available: Iterable[Hashable]) -> DataError:
    """Make the error for a column that is not there.

    Parameters
    ----------
    name, available
        The name asked for, and the columns.

    Returns
    -------
    DataError
        With the likeliest remedy.
    """
    available = list(available)
    stem = re.escape(_plain(name))
    numbered = re.compile(rf"{stem}[\W_]*[a-z]{{0,5}}\d+|[a-z]{{0,5}}\d+[\W_]*{stem}")
    waves = [column for column in available if numbered.fullmatch(_plain(column))]
    if len(waves) < 2 and not _looks_wide(available):
        return DataError(f"There is no column {name!r}. {suggestion(name, available)}")
    seen = f", but there are {first_few(waves)}" if len(waves) > 1 else ""
    return DataError(
        f"There is no column {name!r}{seen}. If the table is wide, with a column for each visit, "
        "make it long, with a row for each visit, as pandas.wide_to_long does. "
        f"{suggestion(name, available)}"
    )


def _looks_wide(columns: list[Hashable]) -> bool:
    """Whether some name stands three times or more, with different numbers."""
    stems = pd.Series([re.sub(r"\d+", "#", _plain(column)) for column in columns], dtype=object)
    return bool((stems.value_counts() >= 3).any())


def _plain(name: object) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()
