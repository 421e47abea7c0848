"""Sampling weights and counts in the accuracy measures."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

from jmjax.errors import DataError, ModelError
from jmjax.metrics import auc, brier, calibration, difference, landmark_accuracy
from tests.metrics.test_landmarks import study
from tests.metrics.test_measures import HORIZON, both_measures, by_definition, cohort

pytestmark = pytest.mark.filterwarnings("error")


def figures(result):
    return approx([result.estimate, result.se, result.lower, result.upper], nan_ok=True)


def assert_same(result, expected):
    assert [result.estimate, result.se, result.lower, result.upper] == figures(expected)


@both_measures
@pytest.mark.parametrize("seed", range(4))
def test_weighted_estimate_and_influence_match_the_definition(measure, seed):
    data = cohort(seed)
    weights = np.random.default_rng(seed).lognormal(5, 1, 60)
    result = measure(*data, HORIZON, weights=weights)
    assert result.estimate == approx(by_definition(measure, *data, weights), abs=1e-12)
    nudged = weights * (1 + 1e-20j * np.eye(60))
    slopes = np.array([by_definition(measure, *data, mass).imag * 1e20 for mass in nudged])
    assert result.influence == approx(60 * slopes, abs=1e-10)
    assert result.se == approx(np.std(result.influence, ddof=1) / np.sqrt(60))


@both_measures
@pytest.mark.parametrize("signal", [0, 0.8, 2], ids=["weak", "near 1", "perfect"])
@pytest.mark.parametrize("seed", range(2))
def test_counts_are_repeats_and_weights_have_no_unit(measure, signal, seed):
    noise, time, status = cohort(seed)
    risk = (noise + signal * ((status == 1) & (time <= HORIZON))) / (1 + signal)
    counts = np.random.default_rng(seed).integers(1, 5, 60)

    def results(rows=slice(None), **role):
        outcome = time[rows], status[rows], HORIZON
        first, second = (measure(x[rows], *outcome, **role) for x in (risk, risk[::-1]))
        return first, difference(first, second)

    pairs = [(results(counts=counts), results(np.repeat(np.arange(60), counts)))]
    for unit in 1e-200, 0.1, 1e200:
        pairs.append((results(weights=unit * counts), results(weights=counts)))
        pairs.append((results(weights=np.full(60, unit)), results()))
    for (result, gap), (expected, expected_gap) in pairs:
        assert_same(result, expected)
        assert_same(gap, expected_gap)
        assert gap.p == approx(expected_gap.p)
        assert (result.n_at_risk, result.n_cases) == (expected.n_at_risk, expected.n_cases)


@pytest.mark.parametrize("seed", range(4))
def test_calibration_with_counts_and_weights(seed):
    data = cohort(seed)
    counts = np.random.default_rng(seed).integers(1, 5, 60)
    repeated = calibration(*(np.repeat(x, counts) for x in data), HORIZON)
    assert_frame_equal(calibration(*data, HORIZON, counts=counts), repeated)
    weighted = calibration(*data, HORIZON, weights=counts / 7)
    assert_frame_equal(weighted, calibration(*data, HORIZON, weights=counts * 300))
    assert_frame_equal(weighted[["predicted", "observed"]], repeated[["predicted", "observed"]])
    equal = calibration(*data, HORIZON, weights=np.full(60, 0.1))
    assert_frame_equal(equal, calibration(*data, HORIZON))


def test_landmarks_and_bands_with_counts_and_weights():
    risks, outcomes = study()
    counts = np.random.default_rng(0).integers(1, 5, len(outcomes))
    copies = pd.DataFrame({"id": outcomes["id"].repeat(counts), "copy": range(counts.sum())})

    def repeated(table):
        return table.merge(copies).drop(columns="id").rename(columns={"copy": "id"})

    pairs = [
        (
            landmark_accuracy(risks, outcomes.assign(n_identical=counts)),
            landmark_accuracy({x: repeated(risks[x]) for x in risks}, repeated(outcomes)),
        ),
        tuple(
            landmark_accuracy(risks, outcomes.assign(sampling_weight=counts * x))
            for x in (0.01, 700)
        ),
        (
            landmark_accuracy(risks, outcomes.assign(sampling_weight=250)),
            landmark_accuracy(risks, outcomes),
        ),
    ]
    for result, expected in pairs:
        assert_frame_equal(result.table, expected.table, rtol=1e-9)
        assert_frame_equal(result.differences, expected.differences, rtol=1e-9)


@both_measures
def test_an_outcome_dependent_sample_recovers_the_population(measure):
    rng = np.random.default_rng(0)

    def draw(n):
        rate = rng.lognormal(-3.5, 1, n)
        return -np.expm1(-HORIZON * rate), rng.exponential(1 / rate)

    risk, onset = draw(400_000)
    truth = measure(risk, onset, np.ones(len(risk)), HORIZON).estimate
    results = []
    for _ in range(400):
        risk, onset = draw(2_000)
        time = np.minimum(onset, rng.uniform(0, 12, 2_000))
        status = time == onset
        chance = np.where(status, 0.8, 0.15)
        kept = rng.random(2_000) < chance
        sample = risk[kept], time[kept], status[kept], HORIZON
        results.append(measure(*sample, weights=1 / chance[kept]))
    assert np.mean([x.estimate for x in results]) == approx(truth, abs=0.004)
    assert 0.92 < np.mean([x.lower < truth < x.upper for x in results]) < 0.98


@pytest.mark.parametrize(
    ("role", "error", "message"),
    [
        ({"weights": [1, 0, -1]}, DataError, "weight must be positive.*positions 1, 2"),
        ({"counts": [1, np.nan, 1]}, DataError, "count is missing"),
        ({"weights": [1, 2]}, DataError, "2 weights for 3 subjects"),
        ({"weights": [1, 1, 1], "counts": [1, 1, 1]}, ModelError, "either"),
    ],
)
def test_bad_weights_are_named(role, error, message):
    with pytest.raises(error, match=message):
        brier([0.1, 0.2, 0.3], [1, 2, 3], [1, 0, 2], 2, **role)


def test_a_difference_needs_the_same_weights():
    data = *cohort(0), HORIZON
    for role in {"weights": np.arange(1, 61)}, {"counts": np.full(60, 2)}:
        with pytest.raises(DataError, match="same subjects"):
            difference(auc(*data), auc(*data, **role))
