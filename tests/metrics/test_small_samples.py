"""Intervals where the sample has too few errors to give a standard error."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, logit, ndtri
from scipy.stats import binom

from jmjax.metrics import auc, brier, calibration, difference, landmark_accuracy

pytestmark = pytest.mark.filterwarnings("error")
Z = ndtri(0.975)


def outcome(n_cases, n_controls):
    """Time, status and horizon, with the cases first."""
    status = np.repeat([1, 0], [n_cases, n_controls])
    return np.where(status, 2, 6), status, 5


@pytest.mark.parametrize(("n_cases", "n_controls"), [(1, 1), (1, 50), (3, 200), (200, 3), (40, 40)])
def test_a_perfect_auc_has_the_score_limit(n_cases, n_controls):
    risk = -np.arange(n_cases + n_controls) / 1000
    best, worst = (auc(x, *outcome(n_cases, n_controls)) for x in (risk, -risk))
    limit = best.lower
    few, many = sorted([n_cases, n_controls])
    q1, q2 = sorted([limit / (2 - limit), 2 * limit**2 / (1 + limit)])
    hanley_mcneil = limit * (1 - limit) + (few - 1) * (q1 - limit**2) + (many - 1) * (q2 - limit**2)
    assert limit < 0.97 and 1 - limit == approx(Z * np.sqrt(hanley_mcneil / (few * many)))
    assert (worst.lower, worst.estimate, worst.upper) == approx((0, 0, 1 - limit))
    assert np.isnan([best.se, worst.se]).all()


@pytest.mark.parametrize("n_cases", [1, 3, 10, 20])
@pytest.mark.parametrize("truth", [0.9, 0.99])
def test_an_auc_near_one_is_covered(truth, n_cases):
    rng = np.random.default_rng(0)
    data = outcome(n_cases, 100)
    shift = np.sqrt(2) * ndtri(truth) * data[1]
    results = [auc(rng.normal(shift), *data) for _ in range(300)]
    assert np.mean([x.lower <= truth <= x.upper for x in results]) >= 0.93


@pytest.mark.parametrize("measure", [auc, brier])
def test_an_ordinary_sample_keeps_its_usual_limits(measure):
    rng = np.random.default_rng(0)
    data = outcome(40, 300)
    result = measure(expit(rng.normal(1.3 * data[1] - 2)), *data)
    margin = Z * result.se / (result.estimate * (1 - result.estimate))
    expected = expit(logit(result.estimate) + np.array([-margin, margin]))
    assert (result.lower, result.upper) == approx(expected)
    gap = difference(result, measure(np.full(340, 0.12), *data))
    assert gap.upper - gap.lower == approx(2 * Z * gap.se)


def test_tied_risks_allow_for_subjects_who_were_not_seen():
    unseen = 1 - 0.025 ** (1 / 30)
    tied = auc(np.full(330, 0.2), *outcome(30, 300))
    assert (tied.lower, tied.upper) == approx((0.5 - unseen / 2, 0.5 + unseen / 2))
    every_case_positive = auc(np.arange(3030) < 1530, *outcome(30, 3000))
    assert every_case_positive.lower == approx(0.75 * (1 - unseen))


@pytest.mark.parametrize("error", [0, 0.1, 0.5])
def test_a_brier_score_with_no_spread(error):
    data = outcome(10, 40)
    result = brier(np.abs(data[1] - error), *data)
    unseen = 1 - 0.025 ** (1 / 50)
    assert result.upper == approx(error**2 + unseen * (1 - error**2))
    assert result.lower == approx(error**2 * (1 - unseen))


def test_perfect_models_are_not_known_to_be_equal_or_to_differ():
    data = outcome(5, 20)
    sharp = np.abs(data[1] - 0.1)
    blunt = np.abs(data[1] - 0.2)
    for measure in auc, brier:
        gap = difference(measure(sharp, *data), measure(blunt, *data))
        assert gap.lower < -0.1 and gap.upper > 0.1 and gap.p > 0.3
    for reference in -sharp, 0 * sharp:
        gap = difference(auc(sharp, *data), auc(reference, *data))
        assert 1e-6 < gap.p < 0.1 and gap.lower < gap.estimate - 0.2  # five cases prove little


def test_the_p_value_is_the_level_at_which_the_interval_reaches_zero():
    rng = np.random.default_rng(0)
    data = outcome(6, 60)
    risks = rng.normal(5 * data[1]), rng.normal(data[1])
    p = difference(*(auc(x, *data) for x in risks)).p
    assert difference(*(auc(x, *data, level=1 - p) for x in risks)).lower == approx(0, abs=1e-8)


def test_bands_widen_at_perfect_landmarks():
    time = np.r_[np.arange(12) / 2 + 0.25, np.full(50, 10)]
    outcomes = pd.DataFrame({"id": range(62), "entry": 0, "time": time, "status": time < 10})
    rows = outcomes[["id"]].assign(horizon=2, risk=1 / (1 + time))
    table = pd.concat([rows.assign(landmark=x) for x in (0, 2, 4)])
    result = landmark_accuracy({"a": table, "b": table.assign(risk=table["risk"] ** 2)}, outcomes)
    sidak = auc(-np.arange(62) / 100, *outcome(4, 58), level=0.95 ** (1 / 3))
    assert result.table.loc[0, "band_lower"] == approx(sidak.lower, abs=0.01)
    gaps = result.differences.query("metric == 'auc'")
    assert (gaps["band_lower"] < gaps["lower"]).all() and (gaps["lower"] < -0.2).all()


def test_a_calibration_group_covers_a_rare_event():
    groups = pd.concat(
        calibration(np.full(100, 0.1), *outcome(k, 100 - k), groups=1) for k in range(30)
    )
    for truth in np.geomspace(1e-4, 0.1, 200):
        covered = (groups["lower"] <= truth) & (truth <= groups["upper"])
        assert binom.pmf(np.arange(30), 100, truth) @ covered > 0.92
