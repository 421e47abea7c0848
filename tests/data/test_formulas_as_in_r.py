"""What R's users type gives R's model matrix: by closed forms, and by numbers from R itself."""

import ast
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jmjax as jm
from jmjax.data.allowed_formulas import not_allowed
from jmjax.data.formulas import Design, check_independent

TABLE = pd.DataFrame(
    {
        "age": [66.5, 91, 70, 83.25, 77, 68, 88.5, 80, 73.75, 94, 71, 85],
        "t": [0, 0, 0, 0, 0, 1, 2.5, 3, 4.5, 6, 8, 9],
        "a": [-1.5, 0.15, 2, -0.25, 1, 0.5, -2, 3, 0.35, -0.5, 2.5, -3],
        "b": [1, -1, 2, -2, 0.5, -0.5, 3, 1.5, -3, 2.5, -1.5, -2.5],
        "edu": [1, 2, 5] * 4,
        "site": ["Nice", "Évry", "dijon", "Nice"] * 3,
    }
)
NEW = TABLE[:4].assign(age=[50, 72, 86.5, 110], t=[0, 0.2, 5, 12])
AGE, T, A, B, EDU = (TABLE[name].to_numpy(float) for name in ("age", "t", "a", "b", "edu"))
SITE = TABLE["site"].to_numpy()
# One formula a line, with model.matrix's columns on NEW after model.frame on TABLE.
FROM_R = Path(__file__).with_name("formulas_from_r.txt").read_text("utf-8").splitlines()


def source(table):
    return jm.Cohort(subjects=table).subject_source


def learn(formula, table=TABLE):
    return Design.learn(formula, source(table))


@pytest.mark.parametrize("line", FROM_R, ids=lambda line: ast.literal_eval(line)[0])
def test_new_rows_get_the_numbers_that_r_gives(line):
    formula, expected = ast.literal_eval(line)
    assert not_allowed(formula) is None
    matrix = learn(formula)[0].matrix(source(NEW))
    np.testing.assert_allclose(matrix, expected, rtol=1e-10, atol=1e-12)


CLOSED_FORMS = {
    "exp10(a)": [10**A],
    "I(age^2) + I(-a^2) + I(2^-b) + I(2^a^2)": [AGE**2, -(A**2), 2**-B, 2 ** (A**2)],
    "I(2 * age %% 7) + I(-age %/% 10)": [2 * (AGE % 7), (-AGE) // 10],
    "I(a > 0 & b > 0)": [(A > 0) & (B > 0)],
    "I(edu == 1 | edu == 2 & a > 0)": [(EDU == 1) | ((EDU == 2) & (A > 0))],
    "I(!a > 0 & b > 0)": [(A <= 0) & (B > 0)],
    "I((a > 0) + (b > 0))": [1 * (A > 0) + (B > 0)],
    "I((a > 0) - (b > 0)) + I(-(a > 0))": [1 * (A > 0) - (B > 0), -1 * (A > 0)],
    "exp(a > 0)": [np.where(A > 0, np.e, 1)],
    "I((a > 0) * 3000000 * 3000000 * 3000000)": [(A > 0) * 2.7e19],
    "I(a > 0 & log(a) > 0) + ifelse(a > 0, log(a) > 0, FALSE)": [A > 1, A > 1],
    "I(site %in% c('Nice', 'Metz')) + I(!edu %in% 1:2)": [SITE == "Nice", EDU == 5],
    "I(edu == '2') + I((a > 0) == T)": [EDU == 2, A > 0],
    "pmin(age, 80) + pmax(a, b, 0)": [AGE.clip(max=80), np.maximum(A, B).clip(0)],
    "log(age, 3) + log1p(t) + sqrt(abs(a))": [
        np.log(AGE) / np.log(3),
        np.log(1 + T),
        abs(A) ** 0.5,
    ],
    "floor(log(1000 * edu, base=10))": [np.full(12, 3)],
    "sin(2 * pi * t / 12)": [np.sin(np.pi * T / 6)],
    "poly(age, 2, raw=TRUE)": [AGE, AGE**2],
    "I(poly(a, 2, raw=TRUE) * b)": [A * B, A**2 * B],
    "scale(age, scale=F)": [AGE - AGE.mean()],
    "factor(edu, levels=c(5, 1, 2))": [EDU == 1, EDU == 2],
    "relevel(as.factor(edu), ref='5')": [EDU == 1, EDU == 2],
    "relevel(factor(edu), ref=3)": [EDU == 1, EDU == 2],
    "as.numeric(factor(edu))": [[1, 2, 3] * 4],
    "as.numeric(as.character(factor(edu)))": [EDU],
    "ifelse(a > 0, 'Up', 'down')": [A > 0],
    "cut(age, c(-Inf, 70, 80, Inf))": [(AGE > 70) & (AGE <= 80), AGE > 80],
    "cut(age, c(0, 70, 80, 94), right=FALSE, include.lowest=TRUE)": [
        (AGE >= 70) & (AGE < 80),
        AGE >= 80,
    ],
    "site": [SITE == "Évry", SITE == "Nice"],
    "~ age + (a > 0)": [AGE, A > 0],
    "age:I(a > 0)": [AGE * (A <= 0), AGE * (A > 0)],
    "age * I(a > 0)": [AGE, A > 0, AGE * (A > 0)],
    "a %in% site": [A * (level == SITE) for level in ("dijon", "Évry", "Nice")],
    "(a + b + t)^2 - a:t": [A, B, T, A * B, B * T],
    "-1 + a + 1": [A],
}


@pytest.mark.parametrize("formula", CLOSED_FORMS)
def test_closed_forms(formula):
    design, matrix = learn(formula)
    assert design.names[0] == "intercept"
    assert not_allowed(formula) is None
    np.testing.assert_allclose(matrix[1:], CLOSED_FORMS[formula], rtol=1e-13, atol=1e-13)
    np.testing.assert_array_equal(design.matrix(source(TABLE[3:4])), matrix[:, 3:4])


@pytest.mark.parametrize("formula", ["~ a - 1", "~ -1 + a", "0 + a", "a + -1", "(0 + a)"])
def test_no_intercept(formula):
    assert learn(formula)[0].names == ("a",)


def test_names():
    design = learn("I(age^2) + poly(t,2,raw=TRUE) + factor(edu) + cut(a, c(-Inf, 0, Inf))")[0]
    assert design.names[1:] == (
        "I(age^2)",
        "poly(t, 2, raw=TRUE)[1]",
        "poly(t, 2, raw=TRUE)[2]",
        "factor(edu)[T.2]",
        "factor(edu)[T.5]",
        "cut(a, c(-Inf, 0, Inf))[T.(0,Inf]]",
    )


def test_text_is_sorted_as_r_sorts_it_in_english():
    levels = ["<65", ">75", "65-74", "a", "a b", "ab", "B", "cote", "côte", "Évry", "Nice", "œuf"]
    assert learn("x", TABLE.assign(x=levels[::-1]))[0].levels["x"] == levels


@pytest.mark.parametrize("name", ["C", "I", "Q", "T", "F", "c", "log", "scale", "pi", "np", "NA"])
def test_a_column_may_have_the_name_of_a_function_or_constant(name):
    formula = (
        f"0 + I({name}^2) + log({name}) + scale({name}, center=F, scale=2) + C({name} > c(80))"
    )
    matrix = learn(formula, pd.DataFrame({name: AGE}))[1]
    np.testing.assert_allclose(matrix, [AGE**2, np.log(AGE), AGE / 2, AGE <= 80, AGE > 80])


@pytest.mark.parametrize("formula", ["cr(age, df=4)", "cc(age, df=4)", "I(a > 0) * cs(age, 3)"])
def test_cubic_splines_make_way_for_the_intercept(formula):
    design, matrix = learn(formula)
    check_independent(matrix, design.names, "the mean")
    assert len(learn(f"0 + {formula}")[1]) == len(matrix)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age + (1 | site)", r"\(1 \| site\).*random="),
        ("age + (1 + t | site/edu)", "random effect.*random="),
        ("age | site", "random effect"),
        ("(t || site)", "random="),
        ("age + survival::strata(site)", r"strata\(\).*fit each stratum"),
        *((f"{x}(age)", rf"{x}\(\) is not") for x in ("cluster", "frailty", "offset", "s", "lag")),
        ("I(age - lag(age))", "within each subject"),
        (".", "Name each"),
        ("age + . - t", "Name each"),
        ("d$age", "without its table"),
        ("age > 70", "inside I"),
        ("I(60 < age < 70)", "chained"),
        ("I(a > 0 && b > 0)", "Write &"),
        ("I(site > 'M')", "%in%"),
        ("I(site * 2)", "text is not a number"),
        ("I(edu == c(1, 2))", "failed"),
        ("I(age * max(t, 0))", "pmax"),
        ("I(mean(age))", "one value for each row"),
        ("I(log(a) > 0)", "not finite"),
        ("ifelse(a > 0, a, NA)", "not finite"),
        ("cut(age, c(70, 80, 100))", "66.5, which is outside"),
        ("factor(edu, levels=c(1, 2))", "unseen category 5"),
        ("factor(edu, exclude=1)", r"factor\(\) cannot.*exclude"),
        ("relevel(factor(edu), ref=5)", "in quotes"),
        ("factor(edu, levels=c(1, 2, 2, 5))", "given twice"),
        ("poly(age, 0)", "degree of 1 or more"),
        ("poly(edu, 3)", "more than 3 different values"),
        ("poly(a, b, degree=2)", "failed"),
        ("ns(age, knots=c(50, 80))", "between the boundary knots"),
        ("bs(age, df=2)", "df is too small"),
    ],
)
def test_what_cannot_give_rs_result_is_refused(formula, message):
    with pytest.raises(jm.InputError, match=message):
        learn(formula)
