"""Kept files give the numbers that they gave when saved, whatever the internal scale is now."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import jmjax as jm
from jmjax.parameters import Space
from jmjax.results.saving.fits import Optimum, SavedOptimum
from jmjax.results.saving.natural import CurrentScale
from tests.saved import KEPT, PROFILE, estimated, predicted, risks, sampled_cohort, scores
from tests.saved.cases import named_priors

pytestmark = pytest.mark.filterwarnings("ignore::jmjax.FitWarning")
FIRST = KEPT / "version-1"
FILES = sorted(path for path in KEPT.glob("*/*.jmjax") if path.with_suffix(".json").exists())
# Release 0.1.0 gave limits too narrow where the curvature at the maximum is no guide.
FLAT = ("flat", "runaway")
RATE_AT_ZERO = ("rate_at_zero", "broken_stick")


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


def change_the_internal_scale(monkeypatch):
    """From now on every start is another, and every entry of theta a mix of all the old ones."""
    usual = Space.of

    def changed(blocks):
        space = usual(blocks)
        random = np.random.default_rng(0)
        mixing = np.diag(random.choice([-0.7, 1.5], space.size))
        mixing += random.normal(size=mixing.shape) / (5 * space.size)
        offset = space.offset + space.matrix @ random.uniform(-0.3, 0.3, space.size)
        return replace(space, matrix=space.matrix @ mixing, offset=offset)

    monkeypatch.setattr(Space, "of", changed)


def predictions_of(result):
    found = {}
    if result.mixture.exits:
        found["risks"] = risks(result)
    if result.model.links:
        found["scores"] = scores(result)
    return found


@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_a_file_gives_its_numbers_on_any_internal_scale(path, monkeypatch, tmp_path):
    expected = json.loads(path.with_suffix(".json").read_text())
    loaded = jm.load(path)
    found = estimated(loaded)
    assert found["loglik"] == expected["loglik"]
    assert found["estimate"] == approx(expected["estimate"], rel=1e-10, abs=1e-20)
    assert found["se"] == approx(expected["se"], rel=1e-8, nan_ok=True)
    assert set(expected["notes"]) - set(loaded.notes) == set()

    predictions = predictions_of(loaded)
    for name, table in predictions.items():
        then = np.array(expected[name])
        if path.parent == FIRST and path.stem in FLAT + RATE_AT_ZERO:
            assert_allclose(table[:, 0], then[:, 0], rtol=1e-8, atol=1e-8)
            assert not (table[:, 1] > then[:, 1] + 1e-8).any()
            assert not (table[:, 2] < then[:, 2] - 1e-8).any()
        else:
            assert_allclose(table, then, rtol=1e-8, atol=1e-8)

    loaded.save(tmp_path / "again")
    change_the_internal_scale(monkeypatch)
    for moved in map(jm.load, (path, tmp_path / "again")):
        assert not np.allclose(moved.mixture.space.offset, loaded.mixture.space.offset)
        assert str(moved) == str(loaded)
        for name, table in predictions_of(moved).items():
            assert_allclose(table, predictions[name], rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("name", ["changepoint", "latent_class", "posterior"])
def test_the_first_files_predict_as_they_did(name):
    expected = json.loads((FIRST / "expected.json").read_text())[name]
    assert_allclose(predicted(jm.load(FIRST / f"{name}.jmjax")), expected, rtol=1e-10, atol=1e-10)


def test_limits_that_the_first_release_left_too_narrow():
    flat = risks(jm.load(FIRST / "flat.jmjax"))
    assert np.isfinite(flat[:2]).all(), "the first patient's group has events"
    assert np.isnan(flat[2:, 1:]).all(), "the second patient's has none"

    fit = jm.load(FIRST / "rate_at_zero.jmjax")
    gap = np.mean(fit.model.hazards["onset"].knots[1:3])
    row = jm.predictions.hazard(fit, PROFILE, gap).iloc[0]
    assert row["lower"] < 1e-12 and row["upper"] > 0.01


def test_formulas_keep_their_text_where_it_means_the_same():
    model = jm.load(FIRST / "counts_and_formulas.jmjax").model
    assert model.by_class == "I((age - 75) / 10)"
    assert model.common == "1 + I(dose ^ 10) + log(entry)"
    assert model.hazards["onset"].by_class == "log(dose)"
    assert model.hazards["onset"].covariates == "1 + I((dose > 1) | (x > 0))"


class Bent(CurrentScale):
    """An internal scale that no linear map gives: the usual theta is ``sinh`` of this one."""

    def describe(self, theta):
        values, jacobian = super().describe(np.sinh(theta))
        return values, jacobian * np.cosh(theta)

    def pack(self, values):
        return np.arcsinh(super().pack(values))


@pytest.mark.parametrize("name", ["rival", "knot", "lost_rank", "markers_alone", "rate_at_zero"])
def test_a_scale_that_differs_in_curvature_gets_the_same_estimates_and_errors(name):
    fit = jm.load(FIRST / f"{name}.jmjax")
    optimum = Optimum(fit.theta, fit.covariance_root, fit.flat_directions, fit.flat_edges, [])
    saved = SavedOptimum.of(CurrentScale(fit.mixture), optimum, estimates=None)
    bent = Bent(fit.mixture)
    restored = saved.restored(bent)
    values, jacobian = bent.describe(restored.theta)
    se = np.linalg.norm(jacobian @ restored.covariance_root, axis=1)
    table = fit.summary()
    assert_allclose(values, table["estimate"], rtol=1e-8, atol=1e-8)
    assert_allclose(se[table["se"].notna()], table["se"].dropna(), rtol=1e-8)
    theta_se = np.linalg.norm(restored.covariance_root, axis=1) * np.cosh(restored.theta)
    assert_allclose(theta_se, np.sqrt(np.diag(fit.theta_covariance)), rtol=0.02)


@pytest.mark.parametrize("path", sorted(KEPT.glob("*/posterior_to_extend.jmjax")), ids=name_of)
def test_a_run_goes_on_only_on_the_scale_that_it_started_on(path, monkeypatch, tmp_path):
    loaded = jm.load(path)
    longer = loaded.extend(25, sampled_cohort(), named_priors())
    assert_allclose(longer.draws.loc[(slice(None), slice(39)), :], loaded.draws, rtol=1e-10)
    new = longer.draws.loc[(slice(None), slice(40, None)), :]
    assert len(new) == 50
    assert ((new.mean() - loaded.draws.mean()).abs() < loaded.draws.std()).all()

    change_the_internal_scale(monkeypatch)
    jm.load(path).save(tmp_path / "again")
    for moved in map(jm.load, (path, tmp_path / "again")):
        with pytest.raises(jm.ModelError, match=r"cannot be extended.*jm\.sample"):
            moved.extend(25, sampled_cohort(), named_priors())
