"""Checks of a fitted model that reviewers ask for."""

from jmjax.checks.bootstrap_tests import BootstrapTest, changepoint, number_of_classes
from jmjax.checks.independence import conditional_independence
from jmjax.checks.penalised_hazards import penalised_hazard
from jmjax.checks.predictive_checks import observed_and_expected, predictive
from jmjax.checks.profiles import profile_intervals

__all__ = [
    "BootstrapTest",
    "changepoint",
    "conditional_independence",
    "number_of_classes",
    "observed_and_expected",
    "penalised_hazard",
    "predictive",
    "profile_intervals",
]
