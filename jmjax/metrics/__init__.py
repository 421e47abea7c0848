"""How well predicted risks match censored outcomes, with death competing."""

from jmjax.metrics.differences import difference
from jmjax.metrics.first_events import outcomes
from jmjax.metrics.landmarks import landmark_accuracy
from jmjax.metrics.measures import auc, brier
from jmjax.metrics.results import Accuracy, Difference, Measure
from jmjax.metrics.risk_groups import calibration
from jmjax.metrics.validation import accuracy, cross_validate

__all__ = [
    "Accuracy",
    "Difference",
    "Measure",
    "accuracy",
    "auc",
    "brier",
    "calibration",
    "cross_validate",
    "difference",
    "landmark_accuracy",
    "outcomes",
]
