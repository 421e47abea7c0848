import io
import json
import os
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from jmjax.data.allowed_formulas import not_allowed
from jmjax.results.saving.version1.formulas import upgraded_formula
from tests.saved import predicted, risks
from tests.saved.cases import cohort_of

CASE = SCENARIOS["classes"]


@pytest.fixture(scope="module")
def fit():
    cohort = CASE.draw(0)
    visits, subjects = (
        x.assign(id="patient-" + x["id"].astype(str)) for x in (cohort.visits, cohort.subjects)
    )
    return jm.fit(
        CASE.model, jm.Cohort(visits, subjects, id="id", time="age", outcome=cohort.columns.outcome)
    )


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "model")
    return tmp_path / "model"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, changes):
    contents = members(path) | changes
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def test_a_loaded_fit_is_the_same_fit(fit, path):
    loaded = jm.load(path)
    assert list(path.parent.iterdir()) == [path]
    assert (
        str(loaded) == str(fit) and loaded.model == fit.model and loaded.starts.equals(fit.starts)
    )
    assert loaded.summary().equals(fit.summary()) and loaded.vcov.equals(fit.vcov)
    np.testing.assert_allclose(predicted(loaded), predicted(fit), rtol=1e-12)
    assert jm.fit(loaded.model, fit.cohort, init=loaded).loglik == pytest.approx(fit.loglik)
    with pytest.raises(jm.DataError, match="Pass the cohort"):
        jm.predictions.classes(loaded)


def test_parameters_are_found_by_name(fit, path, monkeypatch):
    groups = type(fit.mixture).groups
    monkeypatch.setattr(type(fit.mixture), "groups", lambda mixture: groups(mixture)[::-1])
    loaded = jm.load(path)
    names = fit.params.index
    assert loaded.params.index[0] != names[0]
    assert loaded.vcov.loc[names, names].equals(fit.vcov)
    assert loaded.params[names].equals(fit.params)
    np.testing.assert_allclose(loaded.theta_covariance, fit.theta_covariance, atol=1e-12)


def test_a_fit_with_every_parameter_fixed(fit, path):
    held = jm.fit(CASE.model, fit.cohort, fixed=CASE.truth | {"onset.x": 0.0})
    held.save(path)
    assert str(jm.load(path)) == str(held)
    np.testing.assert_allclose(predicted(jm.load(path)), predicted(held), rtol=1e-12)


def test_draws_about_a_fit_are_the_same_draws_after_loading(fit, path):
    variance = "random.var(intercept)"
    slopes = fit.mixture.describe(fit.theta)[1][fit.params.index.get_loc(variance)]
    own = np.abs(slopes).argmax()
    # The same model, on the other side of the variance's root.
    theta, signs = fit.theta.copy(), np.ones(len(fit.theta))
    theta[own] -= 4 * fit.params[variance] / slopes[own]
    signs[own] = -1
    covariance = fit.theta_covariance * np.outer(signs, signs)
    mirrored = replace(fit, theta=theta, theta_covariance=covariance)
    np.testing.assert_allclose(mirrored.params, fit.params)
    mirrored.save(path)
    normal = np.random.default_rng(0).normal(size=len(theta))
    before, after = (
        x.mixture.unpack(x.theta + x.covariance_root @ normal) for x in (mirrored, jm.load(path))
    )
    assert after == pytest.approx(before, rel=1e-10)


@pytest.mark.filterwarnings("ignore::jmjax.FitWarning")
def test_a_weighted_run_whose_baseline_is_beyond_a_float(path):
    cohort = cohort_of("classes", 200, weights="copies")
    model = jm.LatentClassModel(hazards={"onset": jm.hazards.Piecewise("year", knots=3)})
    posterior = jm.sample(model, cohort, draws=50, chains=2, warmup=50)
    assert (posterior.draws["onset.rate1"] == 0).any()
    posterior.save(path)
    loaded = jm.load(path)
    assert str(loaded) == str(posterior) and loaded.draws.equals(posterior.draws)
    np.testing.assert_allclose(risks(loaded), risks(posterior), rtol=1e-8)
    np.testing.assert_allclose(loaded.pointwise_loglik(cohort), posterior.pointwise_loglik())
    longer = [x.extend(25, cohort) for x in (loaded, posterior)]
    np.testing.assert_allclose(*map(risks, longer), rtol=1e-8)


class Straight(jm.links.Identity):
    pass


class Aging(jm.hazards.Weibull):
    pass


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"markers": {"y": Straight()}}, "link of 'y' is Straight"),
        ({"hazards": {"onset": Aging("x")}}, "hazard of 'onset' is Aging"),
    ],
)
def test_a_users_own_part_is_named_and_nothing_is_written(fit, change, message, tmp_path):
    own = replace(fit, mixture=fit.mixture.changed(model=replace(CASE.model, **change)))
    with pytest.raises(jm.FileError, match=f"{message}.*fixed="):
        own.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        *[(x, x) for x in ("log(z) * abs(x)", "I(x**2) + exp(z)", "I(log(z) > 1) + np.log(z)")],
        *[(x, x) for x in ("0 + bs(z, df=4):C(g, Sum)", "I(x / 2 > 1) + poly(z, 2)", "{x + 1}")],
        ("exp10(x) + log(z) + I(z**2)", "1 + I(x ^ 10) + log(z) + I(z ** 2)"),
        ("cr(z, df=3)", "1 + cr(z, df=3, constraints=None)"),
    ],
)
def test_a_formula_of_the_first_release_keeps_the_words_that_mean_the_same(formula, expected):
    assert upgraded_formula(formula) == expected


def test_no_id_and_no_subjects_row_is_saved(fit, path):
    contents, numbers = members(path), []
    json.loads(contents.pop("model.json"), parse_float=lambda x: numbers.append(float(x)))
    assert not any(b"patient" in x for x in members(path).values())
    for content in contents.values():
        numbers += np.load(io.BytesIO(content)).ravel().tolist()
    own = np.r_[fit.cohort.visits[["age", "y"]].to_numpy().ravel(), fit.cohort.events.end]
    assert set(numbers) & set(own) <= set(fit.sample.time_range)


HOSTILE = [
    "I(open({marker!r}, 'w').write('x') + x)",
    "I(__import__('pathlib').Path({marker!r}).touch() or x)",
    "I(x.to_csv({marker!r}) or x)",
    "I(np.savetxt({marker!r}, x) or x)",
    "I(x + len('`' + str(open({marker!r}, 'w')) + '`'))",
    "{{[open({marker!r}, 'w') for _ in [1]] and x}}",
    "I((lambda: open({marker!r}, 'w'))() and x)",
]


@pytest.mark.parametrize("formula", HOSTILE)
@pytest.mark.parametrize("place", ['"formula": "x"', '"common": "x"', '"covariates": "x"'])
def test_a_hostile_formula_is_refused_without_running(path, formula, place):
    marker, document = path.with_name("ran"), members(path)["model.json"].decode()
    assert place in document
    hostile = place.replace('"x"', json.dumps(formula.format(marker=str(marker))))
    rewrite(path, {"model.json": document.replace(place, hostile)})
    with pytest.raises(jm.InputError, match="formula"):
        jm.load(path)
    assert not marker.exists()


def test_the_allow_list():
    assert not_allowed("C(g, contr.treatment('a')) * bs(`my age`, df=4) + np.log(x)") is None
    assert not_allowed("I((age.init - 65) ** 2 > 3) + I(2 ** x)") is None
    for costly in (
        "I(x + 9**9**9)",
        "I(x + (9**99)**99)",
        "poly(x, 10000000)",
        "I(x == 'a' * 10**10)",
    ):
        assert not_allowed(costly)


def test_a_formula_that_could_not_be_loaded_is_flagged_when_saving(fit, path):
    before = path.read_bytes()
    odd = jm.fit(replace(CASE.model, common="I(x.clip(0, 1))"), fit.cohort, init=fit, starts=1)
    with pytest.raises(jm.FileError, match="clip"):
        odd.save(path)
    assert path.read_bytes() == before


def test_a_pickled_array_is_not_unpickled(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object), allow_pickle=True)
    rewrite(path, {"arrays/0.npy": pickled.getvalue()})
    with pytest.raises(jm.FileError, match="damaged"):
        jm.load(path)


def test_damage_is_either_refused_or_harmless(fit, path):
    whole, refused = path.read_bytes(), 0
    for place in np.random.default_rng(0).integers(len(whole), size=40):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(jm.load(path).vcov, fit.vcov)
            except (jm.FileError, jm.LimitError):
                refused += 1
    assert refused > 40


def test_a_newer_or_missing_file(path):
    document = json.loads(members(path)["model.json"])
    rewrite(path, {"model.json": json.dumps(document | {"version": 3})})
    with pytest.raises(jm.FileError, match="Upgrade jmjax"):
        jm.load(path)
    with pytest.raises(jm.FileError, match="No such file"):
        jm.load(path.with_name("other"))


def test_a_failed_write_leaves_the_old_file(fit, path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(jm.FileError, match="No space"):
        fit.save(path)
    assert path.read_text() == "earlier" and list(path.parent.iterdir()) == [path]


def test_a_read_only_file_is_not_replaced(fit, path):
    path.write_text("earlier")
    path.chmod(0o444)
    with pytest.raises(jm.FileError, match="read-only"):
        fit.save(path)
    assert path.read_text() == "earlier" and list(path.parent.iterdir()) == [path]
