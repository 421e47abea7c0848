"""How well predicted risks match censored outcomes, with death competing."""

from jmjax.metrics.landmarks import landmark_accuracy
from jmjax.metrics.measures import auc, brier, difference
from jmjax.metrics.results import Accuracy, Difference, Measure
from jmjax.metrics.risk_groups import calibration

__all__ = [
    "Accuracy",
    "Difference",
    "Measure",
    "auc",
    "brier",
    "calibration",
    "difference",
    "landmark_accuracy",
]
