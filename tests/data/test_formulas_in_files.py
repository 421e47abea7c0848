"""Designs are plain data, files hold only harmless formulas, and those of 0.1.0 still predict."""

import ast
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jmjax as jm
from jmjax.data.allowed_formulas import not_allowed
from jmjax.data.formulas import Design, columns_of, has_intercept
from jmjax.results.saving.version1.formulas import upgraded, upgraded_formula
from tests.data.test_formulas_as_in_r import AGE, CLOSED_FORMS, NEW, TABLE, learn, source

# One design a line as jmjax 0.1.0 learnt it on TABLE, with its matrix on NEW.
LINES = Path(__file__).with_name("formulas_from_0_1_0.txt").read_text("utf-8").splitlines()
RELEASED = {fields[0]: (Design(*fields), x) for fields, x in map(ast.literal_eval, LINES)}
ODD_NAMES = [
    "niveau d'études",
    'taille "debout"',
    "# of falls",
    "a\\b",
    "ends in\\",
    "\N{MICRO SIGN}g",
    "m\N{SUPERSCRIPT TWO}",
    "\N{LATIN SMALL LIGATURE FI}t",
    "e\N{COMBINING ACUTE ACCENT}ge",
    "two\nlines",
    "lambda",
    "TRUE",
    "{a} + (b",
    "1",
    ".",
]


def with_odd_names(table):
    return table.assign(**{"age.init": table["age"] - table["t"], "my b": table["b"]})


def is_plain(value):
    if isinstance(value, dict):
        return is_plain([*value, *value.values()])
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(value, str) or np.asarray(value).dtype.kind in "biuf"


@pytest.mark.parametrize("formula", RELEASED)
def test_a_design_of_the_first_release_predicts_as_it_did(formula):
    old, expected = RELEASED[formula]
    for state in old.state.values():
        if state.get("constraints") is not None:  # an array in the saved file
            state["constraints"] = np.array(state["constraints"])
    design = upgraded(old)
    assert design.names == old.names
    assert not_allowed(design.formula) is None
    assert has_intercept(upgraded_formula(formula)) == ("intercept" in old.names)
    np.testing.assert_allclose(design.matrix(source(with_odd_names(NEW))), expected, rtol=1e-14)


@pytest.mark.parametrize("formula", list(RELEASED)[:12])
def test_a_formula_that_was_right_keeps_its_meaning_and_names(formula):
    old, expected = RELEASED[formula]
    table = with_odd_names(TABLE).astype({"site": pd.CategoricalDtype(["Nice", "dijon", "Évry"])})
    design = learn(formula, table)[0]
    assert design.names == old.names
    np.testing.assert_allclose(design.matrix(source(with_odd_names(NEW))), expected, rtol=1e-13)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_column_name_is_allowed(name):
    formula = f"0 + `{name}` + center(`{name}`) + log(Q({name!r}))"
    assert not_allowed(formula) is None
    assert columns_of(formula) == (name,)
    matrix = learn(formula, pd.DataFrame({name: AGE}))[1]
    np.testing.assert_allclose(matrix, [AGE, AGE - AGE.mean(), np.log(AGE)])


@pytest.mark.parametrize(
    "formula",
    [
        *CLOSED_FORMS,
        "ns(age, 3) + bs(t, 4) + cr(a, 3, constraints='center') + poly(b, 2) + scale(age)",
        "cut(age, quantile(age), include.lowest=TRUE) + I(t / sd(t)) + factor(a > 0)",
        "band + factor(flag) + day",
    ],
)
def test_a_design_is_plain_data(formula):
    table = TABLE.assign(
        band=pd.cut(AGE, [60, 80, 100]),
        flag=pd.Categorical(AGE > 70),
        day=pd.Categorical(pd.to_datetime(["2020-01-01", "2021-01-01"] * 6)),
    )
    assert is_plain(vars(learn(formula, table)[0]))


def test_bands_are_found_again_in_new_data():
    design = learn("band", TABLE.assign(band=pd.cut(AGE, [60, 80, 100])))[0]
    assert design.names[1] == "band[T.(80, 100]]"
    for bands in (pd.cut([70, 90], [60.0, 80.0, 100.0]), ["(60,80]", "(80, 100]"]):
        np.testing.assert_array_equal(
            design.matrix(source(TABLE[:2].assign(band=bands)))[1], [0, 1]
        )


def test_a_fit_with_such_terms_is_saved_and_loaded(tmp_path):
    draw = np.random.default_rng(0)
    visits = pd.DataFrame(draw.normal(size=(120, 3)), columns=["y", "l'âge #\\", "\N{MICRO SIGN}g"])
    visits["id"] = visits.index // 3
    visits["t"] = visits.index % 3 + draw.random(120)
    visits["band"] = pd.cut(visits["id"], [-1, 20, 40])
    common = "ns(`l'âge #\\`, 2) + band + cut(\N{MICRO SIGN}g, 2) + I(t > 1 & t < 2)"
    model = jm.LatentClassModel("y", common=common, random="1")
    fit = jm.fit(model, jm.Cohort(visits, id="id", time="t"))
    fit.save(tmp_path / "model")
    curves = [
        jm.predictions.score_curve(x, visits.drop(columns=["id", "t", "y"])[:3], [0.5, 1.5])["mean"]
        for x in (fit, jm.load(tmp_path / "model"))
    ]
    np.testing.assert_allclose(*curves, rtol=1e-12)


SIXTY = " + ".join(f"x{k}" for k in range(60))


@pytest.mark.parametrize(
    "formula",
    [
        "I(x + np.savetxt({marker!r}, [1]))",
        "I(x.to_csv({marker!r}))",
        "I(`x`.to_csv({marker!r}))",
        "np.savetxt({marker!r}, [1])(x) ~ x",
        "C(x, np.save({marker!r}, 1))",
        "I(x + len('`' + str(open({marker!r}, 'w')) + '`'))",
        "I(x # '\n + np.save({marker!r}, 1) # '\n)",
        "I(x + \N{FULLWIDTH LATIN SMALL LETTER N}p.save({marker!r}, 1))",
        "I(x[0])",
        "(a + b + c)**50",
        f"({SIXTY})^9",
        " * ".join(f"x{k}" for k in range(60)),
        "poly(x, 10^9)",
        "bs(x, 5, None, 100000)",
        "ns(x, df=1e9)",
        "cut(x, 1e9)",
        "I(x %in% 1:1e12)",
        "I(x + [[[1], [2]]])",
        "I(" * 1500 + "x" + ")" * 1500,
        "I(" + "-" * 2000 + "x)",
    ],
    ids=lambda formula: formula[:30],
)
def test_what_a_file_may_not_hold_is_refused_at_once_and_unrun(formula, tmp_path):
    formula = formula.format(marker=str(tmp_path / "ran"))
    start = time.process_time()
    assert not_allowed(formula)
    assert time.process_time() - start < 1
    try:
        rewritten = upgraded_formula(formula)
    except jm.FileError:
        rewritten = None
    assert rewritten is None or not_allowed(rewritten) or "#" in formula
    assert not list(tmp_path.iterdir())


def test_what_a_design_has_learnt_is_never_evaluated(tmp_path):
    code = f"np.save({str(tmp_path / 'ran')!r}, 1)"
    design = learn("site + center(age) + factor(edu)")[0]
    states = {key: dict.fromkeys(state, code) for key, state in design.state.items()}
    for changes in (
        {"state": states | {code: {code: code}}},
        {"levels": {"site": [code], code: [code]}},
        {"categories": dict.fromkeys([*design.categories, code], (code, "{0.__class__}"))},
    ):
        with pytest.raises(jm.InputError):
            replace(design, **changes).matrix(source(TABLE))
    assert not list(tmp_path.iterdir())
