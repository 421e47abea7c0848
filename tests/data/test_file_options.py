"""The options of `read_table` mean the same in every format."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from pandas.testing import assert_frame_equal

from jmjax.data.reading import read_table, read_with
from jmjax.errors import FileError

pytestmark = pytest.mark.filterwarnings("error")


def write_rds(table, path):
    """rdata cannot write the default text type of pandas 3."""
    text = {name: object for name in table if table[name].dtype.kind == "O"}
    rdata.write_rds(path, table.astype(text).set_axis(table.columns.astype(object), axis="columns"))


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "txt": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
    "rds": write_rds,
}
TABLE = pd.DataFrame(
    {
        "id": [9, 10, 99, 12],
        "MMSE": [9.0, -9.0, 99.0, 27.5],
        "smoker": [0, 9, 1, -9],
        "town": ["Pessac", "refused", "-9", "Talence"],
    }
)


@pytest.fixture(params=WRITERS)
def save(request, tmp_path):
    def write(table):
        path = tmp_path / f"visits.{request.param}"
        WRITERS[request.param](table, str(path))
        return path

    return write


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "visits.csv").write_text(text, "utf-8")
        return read_table(tmp_path / "visits.csv", **options)

    return write_and_read


def blanks(table):
    return {name: np.flatnonzero(x.isna()).tolist() for name, x in table.items() if x.hasnans}


@pytest.mark.parametrize("code", [-9, [-9], "-9", [-9.0], ["-9.0"], ["-9,0"], np.array([-9])])
def test_a_code_is_missing_among_numbers_and_text(save, code):
    table = read_table(save(TABLE), missing=code)
    assert blanks(table) == {"MMSE": [1], "smoker": [3], "town": [2]}
    assert table["MMSE"].dropna().tolist() == [9, 99, 27.5]


def test_codes_by_column_spare_the_others(save):
    codes = {"SMOKER": 9, "MMSE": [99, -9], "town": "refused"}
    table = read_table(save(TABLE), missing=codes)
    assert blanks(table) == {"MMSE": [1, 2], "smoker": [1], "town": [1]}


def test_text_columns_take_only_their_own_codes(save):
    path = save(TABLE)
    assert read_table(path, text_columns="ID", missing=[9])["id"].tolist() == [
        "9",
        "10",
        "99",
        "12",
    ]
    assert blanks(read_table(path, text_columns="id", missing={"id": 9})) == {"id": [0]}


def test_shared_options_pass_over_what_a_file_lacks(save):
    path = save(TABLE)
    options = {"missing": {"smoker": 9, "BMI": 99}, "text_columns": ["id", "centre"]}
    options |= {"sheet": "subjects", "header_row": 1, "encoding": "utf_8"}
    expected = read_table(path, missing={"smoker": 9}, text_columns="id")
    assert_frame_equal(read_with(path, options), expected)
    with pytest.raises(FileError, match=r"missing names no column: 'smoke'.*'smoker'"):
        read_table(path, missing={"smoke": 9})


def test_accents_are_composed(save):
    table = read_table(save(pd.DataFrame({"id": [1, 2], "town": ["Be\u0300gles", "B\xe8gles"]})))
    assert table["town"].tolist() == ["B\xe8gles"] * 2


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet", "rds"])
def test_accents_are_composed_in_names_and_options(tmp_path, extension):
    path = str(tmp_path / f"visits.{extension}")
    WRITERS[extension](pd.DataFrame({"id": [1, 2], "a\u0302ge": ["70", "refus\xe9"]}), path)
    assert blanks(read_table(path, missing={"\xe2ge": "refuse\u0301"})) == {"\xe2ge": [1]}


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet", "dta", "sav"])
def test_a_date_can_be_a_code(tmp_path, extension):
    path = str(tmp_path / f"visits.{extension}")
    deaths = pd.to_datetime(["2020-01-31", "2099-12-31", "1959-12-23"])
    WRITERS[extension](pd.DataFrame({"id": [1, 2, 3], "death": deaths}), path)
    assert blanks(read_table(path, missing=["2099-12-31", -9])) == {"death": [1]}


def test_a_name_must_match_exactly_or_uniquely(read):
    text = "id,Score,score\n1,9,9\n2,1,1\n"
    assert blanks(read(text, missing={"score": 9})) == {"score": [0]}
    with pytest.raises(FileError, match="'SCORE', which could be any of 'Score', 'score'"):
        read(text, missing={"SCORE": 9})


def test_a_code_spares_padded_ids_and_logicals(read):
    table = read("id,ill,x\n001,TRUE,1\n002,FALSE,2\n", missing=[1])
    assert blanks(table) == {"x": [0]}


def test_a_code_with_the_other_decimal_mark(read):
    assert blanks(read("id;x\n1;2,5\n2;-9.0\n3;-9,00\n", missing=[-9])) == {"x": [1, 2]}


def test_codes_by_column_add_to_the_usual_spellings(read):
    table = read("id,x,sex\n1,NA,F\n2,9,NA\n3,1,M\n", missing={"x": 9})
    assert blanks(table) == {"x": [0, 1], "sex": [1]}


def test_an_unlisted_na_never_turns_numbers_into_text(read):
    text = "id,x,day,ill,z\n1,NA,NA,NA,NA\n2,-9,2020-01-31,TRUE,NA\n3,1.5,,FALSE,NA\n"
    table = read(text, missing=[-9])
    assert blanks(table) == {"x": [0, 1], "day": [0, 2], "ill": [0], "z": [0, 1, 2]}
    assert table["x"].dtype == float


def test_an_unlisted_na_among_text_is_real_unless_in_doubt(read):
    text = "id,area,x\n1,NA,-9\n2,EU,2\n"
    for options in ({"missing": ["."]}, {"missing": []}, {"missing": -9, "text_columns": "area"}):
        assert read(text, **options)["area"].tolist() == ["NA", "EU"]
    with pytest.raises(FileError, match=r"'area' holds 'NA'.*text_columns=\['area'\]"):
        read(text, missing=[-9])
    with pytest.raises(FileError, match="'area' holds 'NA'"):
        read(text.replace("-9", "NA"), missing=["refused"])


def test_levels_of_a_factor_can_be_codes(tmp_path):
    table = pd.DataFrame(
        {
            "id": [1, 2, 3, 4],
            "town": pd.Categorical(
                ["Be\u0300", "-9", "B\xe8", "A"], ["Be\u0300", "-9", "B\xe8", "A"]
            ),
            "stage": pd.Categorical([1, 2, 1, -9]),
        }
    )
    table.to_parquet(tmp_path / "visits.parquet")
    table = read_table(tmp_path / "visits.parquet", missing=-9)
    assert blanks(table) == {"town": [1], "stage": [3]}
    assert table["town"].cat.categories.tolist() == ["B\xe8", "A"]


@pytest.mark.parametrize("extension", ["dta", "sav", "xpt", "parquet"])
@pytest.mark.parametrize("encoding", ["latin-1", "mac_roman", "utf_8", "cp1252", "cp850", "l9"])
def test_encodings_go_by_pythons_names(tmp_path, extension, encoding):
    path = tmp_path / f"visits.{extension}"
    raw = "B\xe8gles".encode(encoding)
    if extension == "parquet":
        pd.DataFrame({"town": [raw, None, b"Pessac"], "id": [1, 2, 3]}).to_parquet(path)
    else:
        stand_in = "Q" * len(raw)
        table = pd.DataFrame({"town": [stand_in, "", "Pessac"], "id": [1, 2, 3]})
        WRITERS[extension](table, str(path))
        path.write_bytes(path.read_bytes().replace(stand_in.encode(), raw))
    assert read_table(path, encoding=encoding)["town"].dropna().tolist() == ["B\xe8gles", "Pessac"]
    if extension != "parquet" and encoding != "utf_8":
        with pytest.raises(FileError, match="cannot be decoded"):
            read_table(path)
