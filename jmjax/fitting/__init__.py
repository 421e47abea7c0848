"""Maximum likelihood: from a model and a cohort to a `Fit`."""

from jmjax.fitting.estimate import fit
from jmjax.fitting.resampling import Replicates, bootstrap, simulation_study
from jmjax.fitting.selection import Selection, select_classes

__all__ = ["Replicates", "Selection", "bootstrap", "fit", "select_classes", "simulation_study"]
