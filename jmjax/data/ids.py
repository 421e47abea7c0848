"""Subjects' ids: checked, sorted, and matched between tables that may spell them differently."""

import numpy as np
import pandas as pd

from jmjax.data.columns import as_number, distinct, refuse
from jmjax.data.names import composed
from jmjax.data.stored_columns import LARGEST_EXACT_INTEGER
from jmjax.errors import DataError, first_few


def sorted_ids(column: pd.Series, table: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct ids, and those in order."""
    where = f"Column {column.name!r} of {table}"
    codes, values = distinct(column)
    ids = pd.Index(values, tupleize_cols=False)
    missing = codes < 0
    if ids.dtype.kind == "f":
        problem = f"{where} has ids too long for its type of number, so some may have merged"
        bits = np.finfo(np.float32 if "32" in str(column.dtype) else float).nmant + 1
        refuse(abs(ids) >= 2**bits, ids, problem, "Read the ids as text.")
    elif ids.dtype.kind == "O":
        spelt = pd.Index(list(map(_as_text, values)), dtype=object)
        missing |= np.isin(codes, np.flatnonzero(spelt == ""))
        twice = spelt.duplicated(keep=False) & (spelt != "")
        if twice.any():
            raise DataError(
                f"{where} has an id written in two ways: {first_few(map(repr, ids[twice]))}. "
                "Give the ids one type, with no spaces around them."
            )
    if missing.any():
        rows = first_few(column.index[missing])
        raise DataError(f"{where} is missing (rows {rows}). Fill in the id, or remove the rows.")
    try:
        order = ids.argsort()
    except TypeError:  # ids of several types
        order = np.argsort([str(value) for value in values])
    return np.argsort(order)[codes], ids.to_numpy()[order]


def find_subjects(visited: np.ndarray, ids: np.ndarray, id: str | None) -> np.ndarray:
    """The place among the subjects of each id that has visits."""
    if not len(visited):
        return np.zeros(0, int)
    places = places_of_ids(visited, ids)
    problem = f"Column {id!r} of visits has an id that subjects lacks"
    refuse(places < 0, visited, problem, "Add the subject, or remove the visits.")
    shared = np.bincount(places)[places] > 1
    problem = f"Column {id!r} of visits has an id written in two ways"
    refuse(shared, visited, problem, "Write each id in one way.")
    return places


def places_of_ids(wanted: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Match ids. One table may hold as the number 7 what another holds as "7" or "007".

    Parameters
    ----------
    wanted, ids
        The ids to find, and the distinct ids to find them among.

    Returns
    -------
    numpy.ndarray
        Each wanted id's place, and -1 where it has none.
    """
    places = pd.Index(ids, dtype=object).get_indexer(pd.Index(wanted, dtype=object))
    lost = np.flatnonzero(places < 0)
    if not len(lost):
        return places
    by_text = {_as_text(id): place for place, id in enumerate(ids)}
    by_number: dict[float, list[int]] = {}
    for place, id in enumerate(ids):
        by_number.setdefault(as_number(id), []).append(place)
    for row in lost:
        id = wanted[row]
        number = as_number(id)
        # Two texts, such as "007" and "7", are two ids. Past 2**53, floats merge some.
        alike = by_number.get(number, []) if abs(number) < LARGEST_EXACT_INTEGER else []
        if len(alike) == 1 and isinstance(ids[alike[0]], str) != isinstance(id, str):
            places[row] = alike[0]
        elif len(alike) <= 1:
            places[row] = by_text.get(_as_text(id), -1)
    return places


def _as_text(id: object) -> str:
    return composed(str(id)).strip()
