import datetime

import numpy as np
import pandas as pd
import pytest

from jmjax.data.dates import parse_dates
from jmjax.errors import DataError

pytestmark = pytest.mark.filterwarnings("error")


def parse(values, dtype=None, **options):
    return parse_dates({"visit": pd.Series(values, dtype=dtype)}, **options)["visit"]


@pytest.mark.parametrize(
    "value",
    [
        *["2020-01-31", "2020/1/31", "31/01/2020", "1/31/2020", "31.01.2020", "31-1-2020"],
        *["31JAN2020", "31 Jan 2020", "31-Jan-2020", "January 31, 2020", "31 janv. 2020"],
        " 2020-01-31\xa0",
        datetime.date(2020, 1, 31),
        pd.Timestamp("2020-01-31"),
    ],
)
def test_ways_to_write_a_day(value):
    dates = parse([value, None, value])
    assert dates.dtype == "datetime64[us]"
    assert dates.tolist() == [pd.Timestamp("2020-01-31"), pd.NaT, pd.Timestamp("2020-01-31")]


@pytest.mark.parametrize(
    ("value", "time"),
    [
        ("2020-01-31T14:05:09.25", "14:05:09.25"),
        ("31/01/2020 14:05", "14:05"),
        ("1/31/2020 2:05 PM", "14:05"),
        ("1/31/2020 12:05:00 AM", "00:05"),
        ("1/31/2020 14:05 PM", "14:05"),
        ("31JAN2020:14:05:09", "14:05:09"),
        ("2020-01-31T00:30:00+01:00", "00:30"),
        (pd.Timestamp("2020-01-31 00:30", tz="Europe/Paris"), "00:30"),
    ],
)
def test_the_local_time_of_day_is_kept(value, time):
    assert parse([value])[0] == pd.Timestamp(f"2020-01-31 {time}")


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_mixed_layouts_and_blanks_keep_their_rows(dtype):
    column = pd.Series(["29/02/1904", "", "1911-03-04", " ", "05NOV1920"], [7, 7, 3, 1, 0], dtype)
    expected = pd.to_datetime(["1904-02-29", None, "1911-03-04", None, "1920-11-05"]).as_unit("us")
    pd.testing.assert_series_equal(
        parse_dates({"birth": column})["birth"], pd.Series(expected, column.index)
    )


@pytest.mark.parametrize("values", [[], [np.nan, np.nan], [None, ""]])
def test_a_column_without_dates_is_all_missing(values):
    dates = parse(values)
    assert dates.dtype == "datetime64[us]"
    assert dates.isna().sum() == len(values)


@pytest.mark.parametrize(("visit", "month"), [("25/12/2000", 2), ("12/25/2000", 1)])
def test_one_column_settles_the_order_of_another(visit, month):
    dates = parse_dates({"birth": pd.Series(["01/02/1920"]), "visit": pd.Series([visit])})
    assert dates["birth"][0].month == month


def test_an_order_that_cannot_be_told_must_be_given():
    with pytest.raises(DataError, match=r"'visit'.*'01/02/2020'.*day_first=True.*day_first=False"):
        parse(["03/03/2020", "01/02/2020", "2020-01-31"])
    assert parse(["01/02/2020", "2020-03-04"], day_first=True).dt.month.tolist() == [2, 3]
    assert parse(["01/02/2020", "2020-03-04"], day_first=False).dt.month.tolist() == [1, 3]
    assert parse(["03/03/2020"])[0].month == 3


def test_conflicting_orders_name_both_values():
    with pytest.raises(DataError, match=r"'birth'.*'25/12/1920'.*'visit'.*'12/25/2000'"):
        parse_dates({"birth": pd.Series(["25/12/1920"]), "visit": pd.Series(["12/25/2000"])})
    with pytest.raises(DataError, match=r"'12/25/2000'.*day first.*day_first=False"):
        parse(["12/25/2000"], day_first=True)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("31/01/20", "two-digit year"),
        ("31JAN20", "two-digit year"),
        (43861, "plain number"),
        (72.5, "plain number"),
        ("31012020", "plain number"),
        (99999999, "plain number"),
        (202001, "plain number"),
        (20200131.5, "plain number"),
        (20210229, "calendar"),
        (20122020, "calendar"),
        ("unknown", "not a date"),
        ("31 Foo 2020", "not a date"),
        ("2020-01", "not a date"),
        ("today", "not a date"),
        ("Jan 2020", "not a date"),
        ("2020-01-31 25:00", "not a date"),
        ("2021-02-29", "calendar"),
        ("2020-13-01", "calendar"),
        ("31/04/2020", "calendar"),
        ("99/99/9999", "calendar"),
        ("2020-01-00", "calendar"),
    ],
)
def test_refusals_name_the_column_and_the_value(value, cause):
    with pytest.raises(DataError, match=f"'visit' holds '{value}'.*{cause}"):
        parse(["2020-01-31", value])


def test_dates_half_converted_by_a_spreadsheet_are_refused():
    with pytest.raises(DataError, match="swapped days and months"):
        parse([datetime.datetime(2020, 2, 1), "01/25/2020"])
    assert parse([datetime.datetime(2020, 2, 20), "01/25/2020"]).dt.day.tolist() == [20, 25]


@pytest.mark.parametrize("dtype", ["int64", "Int32", "float64", "Float64", "category", "str"])
def test_yyyymmdd(dtype):
    days = pd.Series(pd.date_range("1895-01-01", "2030-12-31", freq="13D", unit="us"))
    column = days.dt.strftime("%Y%m%d").astype(int).astype(dtype)
    assert parse(column).equals(days)
    assert parse(column.where(days.index > 0)).equals(days.where(days.index > 0))


def test_yyyymmdd_rounded_by_single_precision_is_refused():
    with pytest.raises(DataError, match=r"'visit'.*single precision"):
        parse([20200115, 20200303], "float32")


def test_dates_beyond_the_range_of_nanoseconds():
    assert parse(["31/12/9999", "1600-02-29 12:00"]).dt.year.tolist() == [9999, 1600]


def test_a_month_with_a_decomposed_accent():
    assert parse(["3 fe\u0301vrier 2020"])[0] == pd.Timestamp("2020-02-03")


def test_every_day_of_a_century_round_trips():
    days = pd.Series(pd.date_range("1895-01-01", "2000-12-31", unit="us"))
    assert parse(days.dt.strftime("%d/%m/%Y")).equals(days)
