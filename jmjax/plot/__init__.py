"""Plots of the tables that `predictions`, `metrics` and `checks` return.

Each takes and returns matplotlib axes. Series differ in line style or marker as well as in
colour, so they can be told apart in greyscale. matplotlib is loaded on first use.
"""

from jmjax.plot.curves import curves, hazards, link
from jmjax.plot.diagnostics import observed_and_expected, residuals
from jmjax.plot.validation import accuracy, calibration, differences, subject

__all__ = [
    "accuracy",
    "calibration",
    "curves",
    "differences",
    "hazards",
    "link",
    "observed_and_expected",
    "residuals",
    "subject",
]
