import tracemalloc
import unicodedata

import numpy as np
import pandas as pd
import pytest

import jmjax as jm
from jmjax.data.formulas import Design, Source, check_independent, columns_of, with_intercept
from tests.data.tables import changed

AGE = np.random.default_rng(0).uniform(65, 95, 30)
TABLE = pd.DataFrame(
    {
        "age": AGE,
        "dose": np.sqrt(np.arange(30)),
        "level": np.arange(30) % 3 + 1,
        "site": ["Dijon", "Évry", "Bordeaux"] * 10,
    }
)


def source(table):
    return Source(jm.Cohort(subjects=table).by_subject, np.sort(table.index))


def learn(formula, table=TABLE):
    return Design.learn(formula, source(table))


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("age.init", "age.init"),
        ("age.init", "`age.init`"),
        ("age.1", "age.1"),
        ("âge", "âge"),
        ("age at entry", "`age at entry`"),
        ("âge d'entrée (ans)", "`âge d'entrée (ans)`"),
        ("scale", "scale"),
    ],
)
def test_odd_column_names(name, written):
    formula = f"0 + {written} + I({written} / 10) + np.log({written}) + center({written})"
    table = TABLE.assign(age=0).assign(**{name: AGE})
    design, matrix = learn(formula, table)
    assert columns_of(formula) == (name,)
    np.testing.assert_allclose(matrix, [AGE, AGE / 10, np.log(AGE), AGE - AGE.mean()])
    np.testing.assert_allclose(design.matrix(source(table[:2])), matrix[:, :2])


def test_names_that_differ_only_in_punctuation_learn_apart():
    table = pd.DataFrame({"a b": AGE, "a.b": AGE**2, "a_b": AGE**3, "class": AGE**4})
    design, matrix = learn("0 + center(`a b`) + center(a.b) + center(a_b) + center(class)", table)
    np.testing.assert_allclose(matrix, (table - table.mean()).T)
    np.testing.assert_array_equal(design.matrix(source(table[:2])), matrix[:, :2])


@pytest.mark.parametrize(
    "formula",
    [
        "poly(age, 3)",
        "bs(age, df=5)",
        "cr(age, df=3)",
        "center(age) * site",
        "scale(age) + I(center(age)**2)",
        "C(level) + C(site, contr.sum):age",
        "C(age > 80) + I(site == 'Dijon')",
        "(age + dose)**2",
        "ns(age, 3) + as.numeric(factor(level))",
        "I((age - mean(age)) / sd(age)) + I(dose > median(dose))",
    ],
)
def test_a_design_is_frozen(formula):
    design, matrix = learn(formula)
    for rows in ([4], [1, 7], slice(10, None)):
        np.testing.assert_allclose(design.matrix(source(TABLE.iloc[rows])), matrix[:, rows])
    assert np.isfinite(design.matrix(source(TABLE.assign(age=110)))).all()


@pytest.mark.parametrize(
    "term",
    [
        "I(age - age.mean())",
        "I(age - I(age).mean())",
        "I(age / np.max(age))",
        "I(age / (age @ age))",
        "I(age > age.median())",
        "C(age >= np.median(age))",
        "center(dose / dose.std())",
        "age.rank()",
        "I(level %in% floor(dose))",
        "as.numeric(C(level // 2))",
        "scale(age, center=dose)",
    ],
)
def test_a_term_that_depends_on_other_rows_is_refused(term):
    with pytest.raises(jm.ModelError, match="depends on the other rows"):
        learn(term)


@pytest.mark.parametrize("dtype", [int, float, str, object, "category", "Int64"])
def test_declared_categories_of_any_type(dtype):
    design, matrix = learn("C(level)", TABLE.astype({"level": dtype}))
    assert design.names == ("intercept", "C(level)[T.2]", "C(level)[T.3]")
    np.testing.assert_array_equal(matrix[1:], [TABLE["level"] == 2, TABLE["level"] == 3])


def test_the_reference_category():
    assert learn("site")[0].names[1:] == ("site[T.Dijon]", "site[T.Évry]")
    ordered = pd.Categorical(TABLE["site"], ["Nice", "Évry", "Dijon", "Bordeaux"])
    design, matrix = learn("site", TABLE.assign(site=ordered))
    assert design.names[1:] == ("site[T.Dijon]", "site[T.Bordeaux]")
    np.testing.assert_array_equal(design.matrix(source(TABLE)), matrix)
    matrix = learn("C(level, contr.treatment(3))")[1]
    np.testing.assert_array_equal(matrix[1:], [TABLE["level"] == 1, TABLE["level"] == 2])
    assert learn(with_intercept("0 + site"))[0].names == learn("site")[0].names


def test_bands_from_pandas():
    table = TABLE.assign(band=pd.cut(AGE, [60, 80, 100]))
    np.testing.assert_array_equal(learn("band", table)[1][1], AGE > 80)


@pytest.mark.parametrize(
    ("formula", "new", "message"),
    [
        ("site", dict(site="Nice"), r"'site' has the unseen category 'Nice' \(subjects 3\)"),
        ("C(level)", dict(level=7), r"'level' has the unseen category 7 \(subjects 3\)"),
        ("C(level // 2)", dict(level=7), "unseen category"),
        ("center(age)", dict(age=np.nan), r"'age' is missing \(subjects 3\)"),
        ("np.log(age)", dict(age=0), r"np.log\(age\) is not finite \(subjects 3\)"),
    ],
)
def test_faults_in_new_data(formula, new, message):
    with pytest.raises(jm.DataError, match=message):
        learn(formula)[0].matrix(source(changed(TABLE, 3, **new)))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (changed(TABLE, 3, age="<65")["age"], r"holds text such as '<65'.*\(subjects 3\)"),
        ([f"{x:.1f}".replace(".", ",") for x in AGE], "looks like numbers"),
        ([f"{day}/01/2020" for day in range(1, 31)], "looks like numbers or dates"),
        ([f"{day}JAN2020" for day in range(1, 31)], "looks like numbers or dates"),
        (["01", "02", "03"] * 10, r"write C\(x\)"),
        (["NA"] * 28 + ["0", "1"], "holds text such as 'NA'"),
        (["F", "M", "."] * 10, "blank category.*'.'"),
        (["F", "M", "f "] * 10, "spelt in two ways: 'F', 'f '"),
        (pd.date_range("2020", periods=30), "holds dates"),
        (pd.date_range("2020", periods=30).date, "holds text.*For dates"),
        ([np.inf, 1] * 15, "infinite"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_doubtful_column_is_not_guessed_at(column, message):
    with pytest.raises(jm.DataError, match=f"'x'.*{message}"):
        learn("x", TABLE.assign(x=column))


@pytest.mark.parametrize("labels", [["<65", "65-74", "75+"], ["1", "2a", "2b"], ["NA1", "B", "c"]])
def test_labels_with_digits_are_categories(labels):
    assert len(learn("x", TABLE.assign(x=labels * 10))[0].names) == 3


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age + age**2", "the power of age has no effect"),
        ("age + age^2", "the power of age has no effect"),
        ("age - dose", "dose has no effect"),
        ("(age - 65) / 10", "inside I"),
        ("score ~ age", "no ~"),
        ("I(age", "cannot be read"),
        ("age at entry", "backticks"),
        ("Q(age)", "cannot be read"),
        ("I(2)", "reads no column"),
        ("spline(age)", "failed.*spline"),
        ("age + one + C(age > 200)", r"constant.*one, C\(age > 200\)"),
        ("intercept", "Two terms have one name"),
    ],
)
def test_mistaken_formulas(formula, message):
    with pytest.raises(jm.InputError, match=message):
        learn(formula, TABLE.assign(one="same", intercept=AGE))


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        ("age + dose + level + I(age - 2 * dose)", "age, dose, I(age - 2 * dose)"),
        ("age + I(0 * dose)", "I(0 * dose)"),
        ("age + I(dose > -1)", "intercept, I(dose > -1)"),
        ("I(age * 1e9) + dose + I(age / 1e9)", "I(age * 1000000000.0), I(age / 1000000000.0)"),
    ],
)
def test_collinear_terms_are_all_named(formula, named):
    design, matrix = learn(formula)
    with pytest.raises(jm.ModelError) as error:
        check_independent(matrix, design.names, "the mean")
    assert f"collinear: {named}." in str(error.value)


@pytest.mark.parametrize("time", ["age", "(age * 365.25)", "(age + 1920)"])
def test_raw_squares_are_not_collinear(time):
    design, matrix = learn(f"I({time}) + I({time}**2)")
    assert check_independent(matrix, design.names, "the mean").shape == (3, 3)


def test_a_category_of_numbers_is_a_factor_alone_and_its_numbers_in_arithmetic():
    years = np.array([5, 1, 2] * 10)
    table = TABLE.assign(edu=pd.Categorical(years))
    design, matrix = learn("edu + I(edu >= 2) + log(edu) + as.numeric(edu)", table)
    assert design.names[1:3] == ("edu[T.2]", "edu[T.5]")
    np.testing.assert_allclose(
        matrix[1:], [years == 2, years == 5, years >= 2, np.log(years), years]
    )
    amount = learn("0 + I(edu / 2)", table)[0]
    np.testing.assert_array_equal(amount.matrix(source(TABLE[:1].assign(edu=3))), [[1.5]])


def test_a_level_that_no_row_has_keeps_its_place():
    table = TABLE.assign(x=pd.Categorical(["b", "d", "c"] * 10, list("abcd")))
    design, matrix = learn("as.numeric(x) + relevel(x, 3)", table)
    np.testing.assert_array_equal(matrix[1, :3], [2, 4, 3])
    assert design.names[2:] == ("relevel(x, 3)[T.b]", "relevel(x, 3)[T.d]")


@pytest.mark.parametrize("dtype", [object, "category"])
def test_unicode_forms_are_one_level(dtype):
    decomposed = unicodedata.normalize("NFD", "Évry")
    table = TABLE.assign(site=["Dijon", decomposed, "Évry"] * 10).astype({"site": dtype})
    design, matrix = learn(f"site + I(site == '{decomposed}')", table)
    assert design.names[1] == "site[T.Évry]"
    np.testing.assert_array_equal(matrix[1:, :3], [[0, 1, 1]] * 2)
    only_composed = learn("site")[0]
    assert only_composed.matrix(source(TABLE[:1].assign(site=decomposed)))[2] == 1


@pytest.mark.parametrize("at_the_fit", [int, float, str])
@pytest.mark.parametrize("typed", [2, 2.0, "2"])
def test_a_level_is_found_however_it_is_typed(at_the_fit, typed):
    design = learn("factor(level)", TABLE.astype({"level": at_the_fit}))[0]
    np.testing.assert_array_equal(
        design.matrix(source(TABLE[:1].assign(level=typed))).T, [[1, 1, 0]]
    )


@pytest.mark.parametrize("typed", [1, "3.0"])
def test_a_level_is_not_guessed(typed):
    design = learn("factor(x)", TABLE.assign(x=["1", "01", "3"] * 10))[0]
    with pytest.raises(jm.DataError, match="unseen category"):
        design.matrix(source(TABLE[:1].assign(x=typed)))


@pytest.mark.parametrize(
    ("formula", "term"),
    [
        ("age + many", "many"),
        ("C(many, contr.poly)", r"C\(many, contr.poly\)"),
        ("left * right", "left:right"),
        ("left:ns(age, 30)", r"left:ns\(age, 30\)"),
        ("left:ns(age, 15) + right:ns(age, 15)", r"right:ns\(age, 15\)"),
    ],
)
def test_too_many_columns_are_refused_before_they_are_built(formula, term):
    row = np.arange(10_000)
    sizes = {"many": row % 2500, "left": row % 50, "right": row // 50 % 50}
    table = pd.DataFrame(sizes).map("level {}".format).assign(age=np.sqrt(row))
    learn("ns(age, 2) + C(level, Sum)")  # so that imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(jm.LimitError, match=f"limit of 1,000. The term {term} "):
            learn(formula, table)
        assert tracemalloc.get_traced_memory()[1] < 20e6  # the matrix would take 120e6 or more
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore")
def test_an_unseen_category_is_an_error_whatever_the_warning_filters():
    with pytest.raises(jm.DataError, match=r"unseen category 3.0 \(subjects 3\)"):
        learn("C(level // 2)")[0].matrix(source(changed(TABLE, 3, level=7)))
