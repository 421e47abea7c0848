import numpy as np
from pytest import approx
from scipy.special import ndtri

from jmjax.metrics.intervals import simultaneous_critical_value

INFLUENCE = np.random.default_rng(0).standard_normal((6, 5_000))


def test_independent_landmarks_give_sidaks_critical_value():
    sidak = ndtri((1 + 0.95 ** (1 / 6)) / 2)
    assert simultaneous_critical_value(INFLUENCE, 0.95, 0) == approx(sidak, abs=0.03)


def test_identical_landmarks_give_the_pointwise_critical_value():
    critical = simultaneous_critical_value(INFLUENCE[[0] * 6], 0.95, 0)
    assert ndtri(0.975) <= critical < ndtri(0.975) + 0.03


def test_undefined_and_constant_landmarks_are_left_out():
    padded = np.vstack([INFLUENCE, np.nan * INFLUENCE[0], 0 * INFLUENCE[0]])
    critical = simultaneous_critical_value(padded, 0.95, 0)
    assert critical == simultaneous_critical_value(INFLUENCE, 0.95, 0)
