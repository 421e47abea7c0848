"""What a fitted model says of new subjects and of covariate profiles.

Every function takes a `Fit` or a `Posterior` and returns a tidy table with ``lower`` and
``upper``. All accept the keywords of `Intervals`.
"""

from jmjax.predictions.curves import forecast, score_curve
from jmjax.predictions.fitted import link, residuals
from jmjax.predictions.landmarks import risk
from jmjax.predictions.latent_times import changepoints, decline_probability, medians, slope_change
from jmjax.predictions.occurrence import (
    class_hazard_ratios,
    hazard,
    hazard_ratios,
    healthy_years,
    incidence,
    states,
    survival,
)
from jmjax.predictions.options import Intervals
from jmjax.predictions.subjects import classes, random_effects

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
