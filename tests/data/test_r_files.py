"""Files that R wrote, with r_files/make.R. The expected values are those that R prints."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jmjax.data.reading import read_table
from jmjax.errors import FileError

pytestmark = pytest.mark.filterwarnings("error")

FILES = Path(__file__).parent / "r_files"


def dates(*values):
    return [value and pd.Timestamp(value) for value in values]


DAYS = dates("2020-01-31", None, "1931-12-25", "2020-07-01")
CLOCK = dates("2020-01-31 00:30:15", None, "1931-12-25 12:00", "2020-07-01 23:45")
COLUMNS = {
    "date": DAYS,
    "idate": DAYS,
    "posixct": CLOCK,
    "posixlt": CLOCK,
    "overflow": dates("2020-03-11", None, "1932-02-03", "2020-08-10"),
    "difftime": [30, None, -32149, 182],
    "logical": [True, None, False, True],
    "ordered": ["low", "high", None, "-9"],
    "na_level": ["a", None, "b", "a"],
    "deferred": ["1.5", None, "3", "0.3"],
    "deferred_integer": ["1", None, "3", "40"],
    "long": ["9007199254740993", None, "1", "2"],
    "named": [1, 2, None, 4],
    "surv.time": [1, 2, 4, 9],
    "surv.status": [1, 0, 0, 1],
    "letters.2": ["e", "f", "g", "h"],
    "inner.b": DAYS,
    "singles": [1, None, 3, None],
    "listed_dates": DAYS,
    "ragged": [[1, 2], [3], None, ["a"]],
    "site": [3, 1, 2, None],
    "refused": [10, 12, None, 11],
    "declared": [5, None, None, 6],
    "declared_text": ["a", None, "b", "a"],
}


@pytest.fixture(scope="module")
def types():
    return read_table(FILES / "types.rds")


@pytest.mark.parametrize("name", COLUMNS)
def test_each_class_of_column(types, name):
    assert types[name].astype(object).where(types[name].notna(), None).tolist() == COLUMNS[name]


def test_matrix_columns(types):
    x = np.array([1, 2, 4, 9])
    np.testing.assert_allclose(types["scaled"], (x - x.mean()) / x.std(ddof=1))
    basis = np.linalg.qr(np.vander(x, 3, increasing=True))[0][:, 1:]
    np.testing.assert_allclose(types[["poly.1", "poly.2"]].abs(), abs(basis), atol=1e-12)


def test_factors_and_labels_keep_their_order():
    table = read_table(FILES / "types.rds", missing={"ordered": -9})
    assert table["ordered"].dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    assert table["site"].cat.categories.tolist() == [1, 2, 3]


def test_any_class_can_be_kept_as_text():
    table = read_table(FILES / "types.rds", text_columns=["date", "ordered", "site", "ragged"])
    assert table.loc[0, ["date", "ordered", "site"]].tolist() == ["2020-01-31", "low", "3"]


def test_a_workspace_may_hold_models_and_functions():
    assert read_table(FILES / "workspace.RData")["y"].tolist() == [2.5, 1, 4]


@pytest.mark.parametrize(("name", "other"), [("types.rds", "a.rda"), ("workspace.RData", "a.rds")])
def test_save_and_saverds_may_swap_extensions(tmp_path, name, other):
    assert read_table(shutil.copy(FILES / name, tmp_path / other))["id"][0] == 1


@pytest.mark.parametrize("frame", ["functions", "cube", "period", "endless", "zone"])
def test_a_column_that_cannot_be_converted_is_named(frame):
    with pytest.raises(FileError, match=r"unconvertible\.rds: column 'odd'"):
        read_table(FILES / "unconvertible.rds", sheet=frame)


def test_an_infinite_date_can_be_declared_missing():
    table = read_table(FILES / "unconvertible.rds", sheet="endless", missing={"odd": "inf"})
    assert table["odd"].isna().tolist() == [False, True]


def test_the_encoding_serves_text_that_declares_none():
    with pytest.raises(FileError, match=r"cannot be decoded.*encoding="):
        read_table(FILES / "mac_roman.rds")
    table = read_table(FILES / "mac_roman.rds", encoding="mac_roman")
    assert table["town"].tolist() == ["B\xe8"] * 3
