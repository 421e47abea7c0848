"""Maximum likelihood: from a model and a cohort to a `Fit`."""

from jmjax.fitting.estimate import fit
from jmjax.fitting.selection import Selection, select_classes

__all__ = ["Selection", "fit", "select_classes"]
