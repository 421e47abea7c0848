import numpy as np
import pytest
from pytest import approx

from jmjax.errors import DataError, ModelError
from jmjax.metrics import calibration


def cohort(n):
    """Constant hazards of onset and death, and the true risk of onset within 5."""
    rng = np.random.default_rng(0)
    onset = rng.lognormal(-2.5, 0.7, n)
    death = 0.1
    times = rng.exponential(1 / np.stack([np.full(n, 0.08), onset, np.full(n, death)]))
    risk = onset / (onset + death) * -np.expm1(-5 * (onset + death))
    return risk, times.min(axis=0), times.argmin(axis=0)


def aalen_johansen(time, status, horizon):
    event_free = 1.0
    incidence = 0.0
    for u in np.unique(time[time <= horizon]):
        at_risk = np.sum(time >= u)
        incidence += event_free * np.sum((time == u) & (status == 1)) / at_risk
        event_free *= 1 - np.sum((time == u) & (status > 0)) / at_risk
    return incidence


def test_observed_is_each_groups_aalen_johansen_estimate():
    risk, time, status = cohort(400)
    time = np.ceil(time)
    table = calibration(risk, time, status, 5, groups=4)
    for row, members in zip(table.itertuples(), np.split(np.argsort(risk), 4), strict=True):
        assert row.n == 100
        assert row.predicted == approx(risk[members].mean())
        assert row.observed == approx(aalen_johansen(time[members], status[members], 5))


def test_true_risks_are_calibrated_and_doubled_odds_are_not():
    risk, time, status = cohort(50_000)
    for predicted, expected in (risk, 10), (2 * risk / (1 + risk), 0):
        table = calibration(predicted, time, status, 5, level=0.999)
        assert table["predicted"].between(table["lower"], table["upper"]).sum() == expected


def test_tied_risks_stay_together():
    _, time, status = cohort(100)
    table = calibration(np.repeat([0.1, 0.4], [70, 30]), time, status, 5)
    assert table[["group", "n"]].to_numpy().tolist() == [[1, 70], [2, 30]]


def test_groups_with_no_cases_only_cases_or_no_follow_up():
    risk, time, status = (np.repeat(x, 10) for x in ([0.1, 0.5, 0.9], [9, 1, 2], [0, 0, 1]))
    table = calibration(risk, time, status, 5, groups=3)
    expected = [[0, 0, 0.3084971], [np.nan] * 3, [1, 0.6915029, 1]]  # Clopper-Pearson, n = 10
    np.testing.assert_allclose(table[["observed", "lower", "upper"]], expected, atol=1e-7)
    assert table["reason"].tolist() == ["", "nobody is followed to the horizon", ""]


def test_bad_input_is_named():
    risk, time, status = cohort(20)
    with pytest.raises(ModelError, match="groups"):
        calibration(risk, time, status, 5, groups=0)
    with pytest.raises(DataError, match="probability"):
        calibration(100 * risk, time, status, 5)
    with pytest.raises(DataError, match="empty"):
        calibration([], [], [], 5)
