"""Joint models for repeated scores and events, on JAX."""

from jmjax import checks, datasets, hazards, links, metrics, plot, predictions
from jmjax.bayes import Posterior, sample, sample_prior
from jmjax.comparison import compare
from jmjax.data.cohort import Cohort
from jmjax.data.outcomes import IllnessDeath, RightCensored
from jmjax.data.reading import read_table
from jmjax.errors import DataError, FileError, FitWarning, InputError, LimitError, ModelError
from jmjax.fitting import Replicates, Selection, bootstrap, fit, select_classes, simulation_study
from jmjax.log_likelihood import Likelihood, likelihood
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.latent_class import Knot, LatentClassModel
from jmjax.parameters import Parameter
from jmjax.report import write_report
from jmjax.results.comparison import likelihood_ratio_test
from jmjax.results.fit import Fit
from jmjax.results.loading import load
from jmjax.simulation import simulate

__version__ = "0.1.0"

__all__ = [
    "ChangePointModel",
    "Cohort",
    "DataError",
    "FileError",
    "Fit",
    "FitWarning",
    "IllnessDeath",
    "InputError",
    "Knot",
    "LatentClassModel",
    "Likelihood",
    "LimitError",
    "ModelError",
    "Parameter",
    "Posterior",
    "Replicates",
    "RightCensored",
    "Selection",
    "bootstrap",
    "checks",
    "compare",
    "datasets",
    "fit",
    "hazards",
    "likelihood",
    "likelihood_ratio_test",
    "links",
    "load",
    "metrics",
    "plot",
    "predictions",
    "read_table",
    "sample",
    "sample_prior",
    "select_classes",
    "simulate",
    "simulation_study",
    "write_report",
]
