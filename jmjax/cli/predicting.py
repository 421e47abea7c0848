"""``jmjax predict``: new subjects' tables, read as the fit's own were."""

import argparse
import sys
from collections.abc import Mapping
from typing import cast

import pandas as pd

import jmjax as jm
from jmjax.data.codes import checked_genuine
from jmjax.data.columns import holds
from jmjax.data.file_options import ReadingOptions
from jmjax.data.names import matching, missing_column
from jmjax.data.reading import read_with
from jmjax.errors import FileError, InputError, ModelError
from jmjax.files import as_csv, write_atomically
from jmjax.predictions.new_subjects import as_cohort
from jmjax.results.base import Result

LAYOUT = ("encoding", "separator", "decimal", "sheet", "header_row")


def predict(options: argparse.Namespace) -> bool:
    """Write the risks.

    Parameters
    ----------
    options
        The command's arguments.

    Returns
    -------
    bool
        Whether the model had converged.
    """
    if options.output and options.output.suffix.lower() not in (".csv", ".txt", ""):
        raise FileError(
            f"The risks are written as CSV, so name the file .csv, not {options.output}."
        )
    result = jm.load(options.model)
    risks = jm.predictions.risk(
        result,
        _new_cohort(result, options),
        options.landmark,
        options.horizon,
        options.cause,
        since_entry=options.since_entry,
        level=options.level,
    )
    if options.output:
        write_atomically(options.output, as_csv(risks).encode("utf-8-sig"))
    else:
        sys.stdout.write(as_csv(risks))
    return result.converged


def _new_cohort(result: Result, options: argparse.Namespace) -> jm.Cohort:
    """The tables under the fit's options, or else under those that say what their values mean."""
    saved = result.mixture.columns.reading
    given = {name: getattr(options, name) for name in LAYOUT if getattr(options, name) is not None}
    try:
        return _read(result, options, {**saved, **given})
    except InputError as error:
        meanings = {name: value for name, value in saved.items() if name not in LAYOUT}
        if meanings | given == {**saved, **given}:
            raise
        try:  # new patients may come in a file that is laid out otherwise
            return _read(result, options, meanings | given)
        except InputError:
            raise error from None


def _read(result: Result, options: argparse.Namespace, reading: Mapping[str, object]) -> jm.Cohort:
    more_codes = _by_column(options.missing, "--missing")
    keywords = cast(ReadingOptions, reading)  # `read_with` checks them
    visits = _without_codes(read_with(options.visits, keywords), more_codes)
    subjects = None
    columns = list(visits)
    if options.subjects:
        subjects = _without_codes(read_with(options.subjects, keywords), more_codes)
        columns += list(subjects)
    for name in more_codes:
        if matching(name, columns) is None:
            raise missing_column(name, visits)
    genuine = checked_genuine(_by_column(options.genuine, "--genuine"))
    return as_cohort(result, visits, subjects, options.day_first, genuine)


def _without_codes(table: pd.DataFrame, codes: Mapping[str, list[str]]) -> pd.DataFrame:
    """The table with these codes blanked, besides those that the fit knew."""
    for name, values in codes.items():
        if (column := matching(name, table)) is not None:
            table[column] = table[column].mask(holds(table[column], values))
    return table


def _by_column(pairs: list[str], flag: str) -> dict[str, list[str]]:
    """Values by column, from words such as MMSE=99."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        column, _, value = pair.rpartition("=")
        if not column or not value:
            raise ModelError(f"{flag} takes a column and a value, as in MMSE=99; got {pair!r}.")
        values.setdefault(column, []).append(value)
    return values
