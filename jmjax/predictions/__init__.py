"""What a fitted model says of new subjects and of covariate profiles.

Every function takes a `Fit` or a `Posterior` and returns a tidy table with ``lower`` and
``upper``. All accept the keywords of `Intervals`.
"""

from jmjax.predictions.curves import forecast, link, residuals, score_curve
from jmjax.predictions.intervals import Intervals
from jmjax.predictions.landmarks import risk
from jmjax.predictions.occurrence import (
    class_hazard_ratios,
    hazard,
    hazard_ratios,
    healthy_years,
    incidence,
    states,
    survival,
)
from jmjax.predictions.subjects import (
    changepoints,
    classes,
    decline_probability,
    medians,
    random_effects,
    slope_change,
)

__all__ = [
    "Intervals",
    "changepoints",
    "class_hazard_ratios",
    "classes",
    "decline_probability",
    "forecast",
    "hazard",
    "hazard_ratios",
    "healthy_years",
    "incidence",
    "link",
    "medians",
    "random_effects",
    "residuals",
    "risk",
    "score_curve",
    "slope_change",
    "states",
    "survival",
]
