"""Value labels, declared missing values, dates and storage in Stata, SPSS and SAS files."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from jmjax.data.reading import read_table
from jmjax.errors import FileError

pytestmark = pytest.mark.filterwarnings("error")

WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


@pytest.fixture
def save(tmp_path):
    def write(extension, values, **metadata):
        path = tmp_path / f"visits.{extension}"
        table = pd.DataFrame({"id": range(len(values)), "x": values})
        WRITERS[extension](table, str(path), **{key: {"x": x} for key, x in metadata.items()})
        return path

    return write


SCORES = list(range(10, 29))


@pytest.mark.parametrize("extension", ["dta", "sav"])
@pytest.mark.parametrize(
    ("unlabelled", "real", "codes"),
    [
        (SCORES, {}, {99: "refused"}),
        (SCORES, {30: "top"}, {-9: "don't know", -1: "[-1] keine Angabe", 98: "x", 99: "y"}),
        (SCORES, {}, {77: "kieltäytyi", 888: "ei tiedä", -1: "puuttuu"}),
        (SCORES, {}, {0: "Not administered", 555: "Refused / too ill"}),
        (SCORES, {0: "none", 30: "all right"}, {}),
        (SCORES, {99: "best", 100: "ceiling"}, {}),
        ([0, 1], {}, {9: "refused"}),
        ([0, 1], {}, {8: "ei tiedä", 9: "kieltäytyi"}),
        (range(9), {}, {9: "9. Don\u2019t know"}),
        ([3, 4, 5], {0: "worst", 10: "best"}, {}),
        ([2, 3], {1: "ei koskaan", 9: "aina"}, {}),
        ([2, 4], {1: "agree", 3: "don't know", 5: "disagree"}, {}),
        ([0, 1, 2], {-3: "paljon huonompi", 3: "paljon parempi"}, {}),
        ([65, 70, 80], {90: "90 or older"}, {999: "missing"}),
        ([65, 70, 80], {99: "99+"}, {}),
        ([65, 97, 98], {99: "oldest"}, {}),
        ([55, 70, 120], {}, {99: "not measured"}),
        ([0], dict(enumerate("abcdefghi", 1)), {}),
        ([], {0: "no", 1: "yes"}, {}),
        ([], {0: "no", 1: "yes"}, {9: "refused", -8: "N/A"}),
        ([], {}, {99: "refused"}),
    ],
    ids=str,
)
def test_labelled_numbers_lose_only_their_codes(save, extension, unlabelled, real, codes):
    path = save(extension, [*unlabelled, *real, *codes], variable_value_labels=real | codes)
    column = read_table(path)["x"]
    assert column.dtype.kind in "if"
    np.testing.assert_array_equal(column, [*unlabelled, *real, *[np.nan] * len(codes)])


@pytest.mark.parametrize("extension", ["dta", "sav"])
@pytest.mark.parametrize(
    ("levels", "codes"),
    [
        ({10: "north", 2: "south", 1: "west"}, {}),
        ({1: "north", 2: "south", 3: "west"}, {99: "No answer"}),
        ({1: "white", 2: "black", 3: "unknown"}, {}),
        ({0: "alive", 1: "cancer", 8: "refused treatment", 9: "dead, cause unknown"}, {}),
        ({0: "ei", 1: "kyllä", 9: "kieltäytyi"}, {}),
    ],
    ids=str,
)
def test_three_labelled_values_are_a_category_of_codes(save, extension, levels, codes):
    labels = levels | codes | {50: "unused"}
    column = read_table(save(extension, [*levels, *codes], variable_value_labels=labels))["x"]
    assert column.cat.categories.dtype == np.int64
    assert column.cat.categories.tolist() == sorted(levels)
    assert column.dropna().tolist() == list(levels)
    assert column.isna().sum() == len(codes)


def test_options_come_before_labels(save):
    path = save("dta", [0, 1, 2], variable_value_labels={0: "no", 1: "yes", 2: "who knows"})
    for missing in ({"x": 2}, "who knows"):
        np.testing.assert_array_equal(read_table(path, missing=missing)["x"], [0, 1, np.nan])
    path = save("dta", [5, 99], variable_value_labels={99: "refused"})
    assert read_table(path, text_columns="x")["x"].tolist() == ["5", "99"]


def test_declared_missing_values(save):
    spss = save("sav", [1, 5, 7, 20], missing_ranges=[{"lo": 4, "hi": 8}, 1])
    np.testing.assert_array_equal(read_table(spss)["x"], [np.nan, np.nan, np.nan, 20])
    stata = save(
        "dta", [1, "a", 2, "z"], missing_user_values=["a", "z"], variable_value_labels={"a": "gone"}
    )
    np.testing.assert_array_equal(read_table(stata)["x"], [1, np.nan, 2, np.nan])


def test_sas_labels_come_from_the_catalogue_beside_the_file(save, monkeypatch):
    path = save("xpt", [1, 2, 3], variable_format="SITE8.")
    path.with_name("formats.sas7bcat").write_text("not a catalogue")
    with pytest.raises(FileError, match=r"value labels, in formats\.sas7bcat"):
        read_table(path)
    # Only SAS writes catalogues.
    catalogue = SimpleNamespace(value_labels={"SITE.": {1.0: "a", 2.0: "b", 3.0: "c"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path, encoding: (None, catalogue))
    assert read_table(path)["x"].cat.categories.tolist() == [1, 2, 3]


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th", "ty"])
def test_stata_units_agree_with_pandas(tmp_path, unit):
    hours = np.random.default_rng(0).integers(-600_000, 500_000, 200)
    days = pd.Series(pd.to_datetime(hours * 3600, unit="s")).mask(hours % 9 == 0)
    path = tmp_path / "visits.dta"
    pd.DataFrame({"x": days}).to_stata(path, convert_dates={"x": unit})
    expected = pd.to_datetime(pd.read_stata(path)["x"]).dt.as_unit("us")
    pd.testing.assert_series_equal(read_table(path)["x"], expected)


DAY = 21_945  # 31 January 2020, from 1960
SPSS_SECONDS = 13_799_808_000  # the same day, from 14 October 1582


@pytest.mark.parametrize(
    ("extension", "count", "formats"),
    [
        ("dta", DAY, "%td %d %-td %tdDD/NN/CCYY %dD_m_Y %-tdMonth_dd,_CCYY %tdnn/dd/YY"),
        ("dta", DAY * 86_400_000, "%tc %-tc %tcDDmonCCYY_HH:MM:SS"),
        ("dta", DAY * 86_400_000 + 27_000, "%tC %tCCCYY-NN-DD"),
        (
            "sav",
            SPSS_SECONDS,
            "DATE11 ADATE10 EDATE8 SDATE10 JDATE7 MOYR8 QYR8 WKYR10 DATETIME23.2",
        ),
        ("xpt", DAY, "DATE9. DDMMYY10. MMDDYYS10. YYMMDDN8. E8601DA. MONYY7. WORDDATE. YYQ6."),
        ("xpt", DAY * 86_400, "DATETIME20. DATETIME22.3 E8601DT19. DTDATE9. DATEAMPM."),
    ],
)
def test_a_date_in_any_display_format(save, extension, count, formats):
    for display in formats.split():
        column = read_table(save(extension, [count, np.nan], variable_format=display))["x"]
        assert column.tolist() == [pd.Timestamp("2020-01-31"), pd.NaT], display


@pytest.mark.parametrize(
    ("extension", "display"),
    [("dta", "%9.0g"), ("dta", "%tg"), ("sav", "TIME8"), ("sav", "DOLLAR8"), ("xpt", "TIME8.")],
)
def test_durations_and_other_formats_stay_numbers(save, extension, display):
    assert read_table(save(extension, [90_000], variable_format=display))["x"].tolist() == [90_000]


def test_dates_that_cannot_be_converted_are_named(save):
    with pytest.raises(FileError, match=r"'x' counts the days of a business calendar"):
        read_table(save("dta", [1], variable_format="%tbsimple"))
    path = save("dta", [-9, 99_999_999], variable_format="%td")
    with pytest.raises(FileError, match=r"'x' is marked as dates, but holds 99999999.*missing="):
        read_table(path)
    assert read_table(path, missing=[-9, 99_999_999])["x"].isna().tolist() == [False, True]
    assert read_table(path, missing={"x": [-9, 99_999_999]})["x"].isna().all()


@pytest.mark.parametrize("extension", ["dta", "parquet"])
def test_single_precision(tmp_path, extension):
    path = tmp_path / f"visits.{extension}"
    table = pd.DataFrame({"age": [72.3, 99.9, np.nan, 1e-5], "day": [20200115, 1, 2, 99999999]})
    table = table.astype(np.float32)
    table.to_stata(path) if extension == "dta" else table.to_parquet(path)
    table = read_table(path, missing=[99.9, 99999999])
    np.testing.assert_array_equal(table["age"], [72.3, np.nan, np.nan, 1e-5])
    assert table["day"].dtype == np.float32  # so that ids and dates are known to be rounded
    assert table["day"].isna().tolist() == [False, False, False, True]


def test_long_strings_in_a_given_encoding(tmp_path):
    path = tmp_path / "visits.dta"
    pd.DataFrame({"note": ["Bègles", "Łódź"]}).to_stata(path, version=118, convert_strl=["note"])
    assert read_table(path, encoding="utf_8")["note"].tolist() == ["Bègles", "Łódź"]
