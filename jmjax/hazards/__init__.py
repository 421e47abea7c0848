"""Proportional hazards for one transition, on different baselines."""

from jmjax.hazards.base import Hazard
from jmjax.hazards.parametric import Parametric
from jmjax.hazards.piecewise import Piecewise
from jmjax.hazards.splines import Splines
from jmjax.hazards.weibull import Weibull

__all__ = ["Hazard", "Parametric", "Piecewise", "Splines", "Weibull"]
