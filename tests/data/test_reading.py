import datetime
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
from pandas.testing import assert_frame_equal

from jmjax.data.reading import read_table
from jmjax.errors import FileError, LimitError
from jmjax.limits import LIMITS

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = pd.DataFrame(
    {
        "id": [1, 1, 2, 3],
        "age": [72.5, 73.125, 80.25, 66.0],
        "mmse": [28, np.nan, 24, 30],
        "ville": ["Bègles", "Bègles", "La Brède", "Léognan"],
        "visit": ["31/01/2020", "03/02/2021", "05/11/2019", "07/06/2018"],
    }
)
US = CLEAN.to_csv(index=False, lineterminator="\n")
FRENCH = CLEAN.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
# Enough rows to put what follows them beyond the lines that are sampled.
MANY = 300


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="visits.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return write_and_read


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "visits.xlsx")
        return tmp_path / "visits.xlsx"

    return write


TEXT_VARIANTS = {
    "plain": US,
    "French": FRENCH,
    "French Excel": FRENCH.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": US.encode("utf-8-sig"),
    "Unicode text": FRENCH.replace(";", "\t").encode("utf-16"),
    "old Mac line ends": US.replace("\n", "\r"),
    "doubled line ends": US.replace("\n", "\r\r\n"),
    "title": "Visits of the cohort\n\n" + US,
    "title with commas": "Visits, Gironde, 2020, final\n" + US,
    "padded title": "Visites;;;;\nExport du;31/01/2020;;;\n;;;;\n" + FRENCH,
    "separator hint": "sep=;\n" + FRENCH,
    "empty rows": "\n" + FRENCH.replace("\n2;", "\n;;;;\n\n2;") + ";;;;\n\n",
    "empty columns": "".join(f";{line};;\n" for line in FRENCH.splitlines()),
    "trailing separator": US.replace("\n", ",\n").replace("visit,", "visit"),
    "padded cells": US.replace(",", " , "),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "SAS": CLEAN.to_csv(index=False, na_rep="."),
    "write.csv": CLEAN.set_axis(list("1247")).to_csv(na_rep="NA", quoting=2),
    "write.table": CLEAN.to_csv(sep=" ", na_rep="NA", index_label=False),
    "aligned": CLEAN.to_csv(sep="|", na_rep="NA", index=False, quoting=2).replace("|", "   "),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variants_give_the_clean_table(read, variant):
    assert_frame_equal(read(TEXT_VARIANTS[variant]), CLEAN)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["Féminin", "cœur €", "µg/L", "É", "à", "±½°", "«é»", "Î Ö"])
def test_one_late_accent_is_decoded(read, word, encoding):
    table = read(("id;x\n" + "1;H\n" * 5000 + f"2;{word}\n").encode(encoding))
    assert table["x"].iloc[-1] == word


@pytest.mark.parametrize("encoding", ["mac_roman", "latin-1", "utf-16-le", "utf-8-sig"])
def test_a_given_encoding_is_used(read, encoding):
    assert_frame_equal(read(US.encode(encoding), encoding=encoding), CLEAN)


@pytest.mark.parametrize("before", [0, MANY])
@pytest.mark.parametrize("ids", [["007", "7"], ["12345678901234567", "12345678901234568"]])
def test_ids_that_would_merge_as_numbers_stay_text(read, ids, before):
    table = read("id,age\n" + "1,70.05\n" * before + f"{ids[0]},70\n{ids[1]},71\n,72\n")
    assert table["id"].tolist()[-3:-1] == ids
    assert table["age"].tolist()[-3:] == [70, 71, 72]


def test_text_columns_and_missing_codes(read):
    table = read("id,area,x\n1.1,NA,-99\n1.10,EU,2\n", text_columns=["id", "area"], missing=[-99])
    assert table["id"].tolist() == ["1.1", "1.10"]
    assert table["area"].tolist() == ["NA", "EU"]
    assert table["x"].isna().tolist() == [True, False]


def test_logicals_and_the_level_none(read):
    table = read("id;ill;dead;school\n1;VRAI;TRUE;None\n2;FAUX;NA;Primary\n")
    assert table["ill"].dtype == bool
    assert table["dead"].tolist() == [True, pd.NA]
    assert table["school"].tolist() == ["None", "Primary"]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("id;x\n1;1,234\n2;0,5\n", {}, [1.234, 0.5]),
        ("id;x\n1;1,234\n2;5\n", {"decimal": ","}, [1.234, 5]),
        ("id;x\n1;1,234\n2;5\n", {"decimal": "."}, [1234, 5]),
        ("id,x\n1,1.234\n2,5\n", {}, [1.234, 5]),
        ('age,x\n70.5,"1,234"\n71,5\n', {}, [1234, 5]),
        ("id;x\n1;1\u202f234,5\n2;\u22122\n", {}, [1234.5, -2]),
        ("id;x\n1;1.234,5\n2;1,5E-3\n", {}, [1234.5, 0.0015]),
        ("id;x\n" + "1;2\n" * MANY + "2;2,5\n", {}, [2, 2.5]),
        ("x\n1.5\n2\n", {}, [1.5, 2]),
        ("id,x\n1,\uff17\uff12\uff0e\uff15\n2,3\n", {}, [72.5, 3]),
        ("x\n1,5\n2,5\n", {"separator": ";"}, [1.5, 2.5]),
        ("x,12\n1,2\n3,4\n", {"header_row": 1}, [1, 3]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_numbers(read, content, options, expected):
    assert read(content, **options)["x"].tolist()[-2:] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id;x\n1;1,234\n2;5\n", r"'x' holds '1,234'.*decimal="),
        ("id\tx\n1\t1.234\n2\t5\n", r"'x' holds '1.234'.*decimal="),
        ("age;x\n70,5;1.234\n71;5\n", r"'x' holds '1.234'.*decimal="),
        ("id;x\n" + "1;2,5\n" * MANY + "2;2.5\n", r"'2.5'.*'2,5'.*decimal="),
        ("id,x,x\n1,2,3\n", r"columns 2 and 3 are both named 'x'"),
        ("id,,x\n1,2,3\n2,3,4\n", r"column 2 holds '2' but has no name"),
        ("1,70.5,28\n2,71.5,29\n", r"row 1 should name.*header_row="),
        ("id,a,b\n1,2,3\n2,3\n3,4,5\n", r"line 3.*2 cells where 3"),
        ("id,x\n1,2,5\n2,3,5\n", r"line 2.*3 cells where 2"),
        ("id,a,b\n" + "1,2,3\n" * MANY + "2,3\n", rf"line {MANY + 2}.*2 cells"),
        ("id,a,b\n" + "1,2,3\n" * MANY + "2,3,4,5\n", rf"line {MANY + 2}.*4 cells"),
        ("id a b\n" + "1 2 3\n" * MANY + "2  3\n", rf"line {MANY + 2}.*2 cells"),
        ("id,a\n" + "1,b\n" * MANY + '2,"c\n3,"d\n', rf"quotation mark in line {MANY + 2}"),
        ("id,a,b\n" + '1,"x,y",3\n' + "1,x,3\n" * MANY + "2,x\n", rf"line {MANY + 3}.*2 cells"),
        ("id,age\n,years\n1,70\n2,71\n", r"row 2 holds 'years'.*header_row=1"),
        ("id,age\n1,70\n2,71\nTotal,141\n,\n", "row of totals"),
        ("", "empty"),
        ("\n \n", "empty"),
        ("id,age\n", "no rows"),
        (bytes(range(256)), "cannot be decoded.*encoding="),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_ambiguous_or_broken_text_is_refused(read, content, message):
    with pytest.raises(FileError, match=rf"visits\.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    "option",
    [
        {"decimal": ";"},
        {"separator": "tab"},
        {"encoding": "ansi?"},
        {"header_row": 0},
        {"text_columns": "ident"},
        {"missing": {"ident": 9}},
        {"missing": [[9]]},
    ],
)
def test_a_wrong_option_is_named(read, option):
    with pytest.raises(FileError, match=f": {next(iter(option))}"):
        read(US, **option)


def test_row_names_that_are_not_numbers_are_kept(read):
    assert read('"","x"\n"P1",1\n"P2",2\n')["row_names"].tolist() == ["P1", "P2"]


def test_a_quoted_cell_may_span_lines(read):
    assert read('id,note\n1,"a\nb"\n2,c\n')["note"].tolist() == ["a\nb", "c"]


def for_r(table):
    """rdata cannot write the default text type of pandas 3."""
    text = {name: object for name in table.select_dtypes(exclude="number")}
    table = table.astype(text).replace({"code": {np.nan: None}}).reset_index(drop=True)
    return table.set_axis(table.columns.astype(object), axis="columns")


WRITERS = {
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.set_index("id").to_parquet(path),
    "dta": lambda table, path: pyreadstat.write_dta(
        table, path, variable_value_labels={"id": {1: "one"}}
    ),
    "sav": lambda table, path: pyreadstat.write_sav(
        table, path, variable_value_labels={"mmse": {30: "top"}}
    ),
    "xpt": pyreadstat.write_xport,
    "rds": lambda table, path: rdata.write_rds(path, for_r(table)),
    "RData": lambda table, path: rdata.write_rda(path, {"visits": for_r(table), "seed": 1}),
}


@pytest.mark.parametrize("extension", WRITERS)
def test_formats_give_the_clean_table(tmp_path, extension):
    table = CLEAN.assign(code=["007", "7", np.nan, "8"])
    if extension not in ("rds", "RData"):
        table["birth"] = pd.to_datetime(["1920-02-01", None, "1931-12-25", "1940-01-01"])
        table["birth"] = table["birth"].dt.as_unit("us")
    path = tmp_path / f"visits.{extension}"
    WRITERS[extension](table, str(path))
    assert_frame_equal(read_table(path), table)


@pytest.mark.parametrize("extension", [*WRITERS, "sas7bdat"])
def test_a_damaged_file_is_refused(read, extension):
    with pytest.raises(FileError, match="damaged"):
        read(US * 50, f"visits.{extension}")


def test_a_sheet_with_a_title_empty_rows_and_numbers_as_text(workbook):
    rows = [
        ["Visits"],
        [],
        [None, "id", "age ", "visit"],
        [None, 1, 72.5, datetime.date(2020, 1, 31)],
        [],
        [None, "2", "80,25", "NA"],
    ]
    table = read_table(workbook(visits=rows))
    assert table.to_dict("list") == {
        "id": [1, 2],
        "age": [72.5, 80.25],
        "visit": [pd.Timestamp("2020-01-31"), pd.NaT],
    }


def test_a_sheet_of_notes_is_not_a_second_table(workbook):
    path = workbook(notes=[["Exported in May"], ["By", "Ana"]], visits=[["id", "y"], [1, 28]])
    assert read_table(path).to_dict("list") == {"id": [1], "y": [28]}


def test_a_formula_without_its_result_is_refused(workbook):
    with pytest.raises(FileError, match="cell B2 is a formula"):
        read_table(workbook(visits=[["id", "age"], [1, "=70+2"]]))


def test_one_of_several_tables_must_be_chosen(workbook, tmp_path):
    rdata.write_rda(tmp_path / "both.rda", {"visits": for_r(CLEAN), "subjects": for_r(CLEAN[3:])})
    sheets = workbook(visits=[["id"], [1]], subjects=[["id"], [3]])
    for path in (sheets, tmp_path / "both.rda"):
        with pytest.raises(FileError, match=r"'visits', 'subjects'.*sheet="):
            read_table(path)
        with pytest.raises(FileError, match="Did you mean 'subjects'"):
            read_table(path, sheet="Subject")
        assert read_table(path, sheet="subjects")["id"].tolist() == [3]


def test_paths_that_are_not_tables(read, tmp_path):
    with pytest.raises(FileError, match="no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(FileError, match="folder"):
        read_table(tmp_path)
    with pytest.raises(FileError, match=r"Save it as.*\.xlsx"):
        read(US, "visits.xls")


def test_the_size_limit_comes_first(read, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes in a file", 10)
    with pytest.raises(LimitError):
        read(US, "visits.xlsx")


@pytest.mark.parametrize(
    ("library", "extension"),
    [("openpyxl", "xlsx"), ("pyreadstat", "dta"), ("pyarrow.parquet", "parquet")],
)
def test_a_missing_library_says_what_to_install(read, monkeypatch, library, extension):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(FileError, match=r'pip install "\.\[files\]"'):
        read(US, f"visits.{extension}")


@pytest.mark.parametrize(
    ("name", "clean"), [("Paq1000.txt", "paq1000.csv"), ("paquid.rda", "paquid.csv")]
)
def test_public_files(data_file, name, clean):
    assert_frame_equal(read_table(data_file(name)), pd.read_csv(data_file(clean)))
