from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from jmjax.errors import DataError, ModelError
from jmjax.metrics import auc, brier, difference

both_measures = pytest.mark.parametrize("measure", [auc, brier])
HORIZON = 5


def cohort(seed, n=60):
    """Odd seeds tie risks, events and censorings with each other and with the horizon."""
    rng = np.random.default_rng(seed)
    risk = rng.random(n)
    time = rng.uniform(0, 8, n)
    status = rng.choice(4, n, p=[0.35, 0.35, 0.2, 0.1])
    return (risk.round(1), time.round(), status) if seed % 2 else (risk, time, status)


def by_definition(measure, risk, time, status, mass):
    """The estimate from loops and all pairs, when subject i has probability mass[i]."""
    weight = mass * ((status > 0) | (time >= HORIZON))
    for u in np.unique(time[(status == 0) & (time < HORIZON)]):
        censored = mass[(time == u) & (status == 0)].sum()
        later = mass[time > u].sum()
        weight[time > u] /= 1 - censored / (censored + later)
    case = (time <= HORIZON) & (status == 1)
    if measure is brier:
        return weight @ (case - risk) ** 2 / mass.sum()
    pairs = np.outer(weight * case, weight * ~case)
    return (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()


@both_measures
@pytest.mark.parametrize("seed", range(8))
def test_estimate_and_influence_match_the_definition_and_its_derivative(measure, seed):
    data = cohort(seed)
    result = measure(*data, HORIZON)
    n = result.n_at_risk
    assert result.estimate == approx(by_definition(measure, *data, np.ones(n)), abs=1e-12)
    # A complex step differentiates to machine precision.
    slopes = [by_definition(measure, *data, 1 + 1e-20j * step).imag * 1e20 for step in np.eye(n)]
    assert result.influence == approx(n * np.array(slopes), abs=1e-10)
    assert result.se == approx(np.std(result.influence, ddof=1) / np.sqrt(n))


@both_measures
@pytest.mark.parametrize("seed", range(10))
def test_what_must_not_matter(measure, seed):
    risk, time, status = cohort(seed)
    result = measure(risk, time, status, HORIZON)
    order = np.random.default_rng(seed).permutation(len(risk))
    shuffled = measure(risk[order], time[order], status[order], HORIZON)
    assert shuffled.influence == approx(result.influence[order])
    for same in (
        shuffled,
        measure(risk, time * 365.25, status, HORIZON * 365.25),
        measure(risk, time, np.array([0, 7, 1, 1])[status], HORIZON, cause=7),
        measure(risk, np.minimum(time, HORIZON), status * (time <= HORIZON), HORIZON),
    ):
        assert (same.estimate, same.se) == approx((result.estimate, result.se))
    assert 0 < result.lower < result.estimate < result.upper < 1
    assert result.n_cases + result.n_controls + result.n_censored == result.n_at_risk


@pytest.mark.parametrize("seed", range(4))
def test_auc_depends_only_on_ranks(seed):
    risk, *outcome = *cohort(seed), HORIZON
    result = auc(risk, *outcome)
    assert auc(-risk, *outcome).estimate == approx(1 - result.estimate)
    gap = difference(auc(np.exp(9 * risk), *outcome), result)
    assert (gap.estimate, gap.se, gap.p) == (0, 0, 1)
    constant = auc(0 * risk, *outcome)
    assert (constant.estimate, constant.se) == (0.5, 0)


def test_at_the_horizon_an_event_is_a_case_and_a_censoring_is_a_control():
    data = [0.6, 0.2, 0.8, 0.5], [5, 5, 5, 2], [1, 0, 2, 0], 5
    assert auc(*data).estimate == approx(0.5)
    assert brier(*data).estimate == approx((0.4**2 + 0.2**2 + 0.8**2) / 3)
    for result in auc(*data), brier(*data):
        assert (result.n_cases, result.n_controls, result.n_censored) == (1, 2, 1)


def test_perfect_risks_stay_in_range():
    _, time, status = cohort(0)
    data = (time <= HORIZON) & (status == 1), time, status, HORIZON
    best = auc(*data)
    least = brier(*data)
    assert 0 < best.lower < best.estimate == best.upper == 1
    assert 0 == least.lower == least.estimate < least.upper < 1


def test_uncensored_events_all_before_the_horizon_are_scored():
    assert auc([0.9, 0.1, 0.3], [1, 2, 3], [1, 2, 2], 5).estimate == 1


@both_measures
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("time", "status", "reason"),
    [
        ([1, 6, 7], [2, 1, 0], "no cases"),
        ([1, 2, 5], [1, 0, 1], "no controls"),
        ([1, 2, 3], [1, 2, 0], "nobody is followed"),
        ([1, 2, 3], [0, 2, 1], "nobody is followed"),
        ([1], [1], "no controls"),
        ([], [], "nobody is at risk"),
    ],
)
def test_an_undefined_measure_is_nan_with_the_reason(measure, time, status, reason):
    result = measure(np.full(len(time), 0.3), time, status, HORIZON)
    gap = difference(result, result)
    for undefined in result, gap:
        assert reason in undefined.reason
        assert np.isnan([undefined.estimate, undefined.se, undefined.lower, undefined.upper]).all()
    assert np.isnan(gap.p)


@both_measures
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"risk": [0.1, np.nan, 0.3]}, DataError, r"risk is missing.*positions 1\)"),
        ({"risk": [0.1, pd.NA, 0.3]}, DataError, "risk is missing"),
        ({"risk": [0.1, 0.2]}, DataError, "same length.*2, 3 and 3"),
        ({"risk": np.zeros((3, 2))}, DataError, "risk.*shape"),
        ({"time": [1, np.inf, 3]}, DataError, "time is missing.*infinite"),
        ({"time": [1, -2, 3]}, DataError, "time is negative"),
        ({"time": pd.to_timedelta([1, 2, 3], "D")}, DataError, "time holds dates"),
        ({"status": pd.array([1, None, 0], "Int64")}, DataError, "status is missing"),
        ({"status": [1, 0.5, -1]}, DataError, "status must be 0.*positions 1, 2"),
        ({"status": ["ill", "dead", "well"]}, DataError, "status must hold numbers"),
        ({"horizon": 0}, DataError, "horizon"),
        ({"horizon": np.nan}, DataError, "horizon"),
        ({"horizon": [3, 5]}, DataError, "horizon"),
        ({"cause": 0}, ModelError, "cause"),
        ({"cause": "onset"}, ModelError, "cause"),
        ({"level": 95}, ModelError, "level"),
    ],
)
def test_bad_input_is_named(measure, change, error, message):
    good = {"risk": [0.1, 0.2, 0.3], "time": [1, 2, 3], "status": [1, 0, 2], "horizon": 2}
    with pytest.raises(error, match=message):
        measure(**good | change)


def test_brier_needs_probabilities():
    with pytest.raises(DataError, match=r"between 0 and 1.*positions 0, 2"):
        brier([-0.1, 0.5, 20], [1, 2, 3], [1, 0, 2], 2)


def test_unpaired_results_are_refused():
    data = cohort(0)
    result = auc(*data, HORIZON)
    with pytest.raises(DataError, match="one metric"):
        difference(result, brier(*data, HORIZON))
    for other in auc(*data, 3), auc(*data, HORIZON, cause=2), auc(*cohort(0, n=50), HORIZON):
        with pytest.raises(DataError, match="same subjects"):
            difference(result, other)


def test_results_are_frozen():
    result = auc(*cohort(0), HORIZON)
    with pytest.raises(FrozenInstanceError):
        result.estimate = 1
    with pytest.raises(ValueError, match="read-only"):
        result.influence[0] = 1
