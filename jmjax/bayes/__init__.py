"""Bayesian fits: NUTS on the likelihood that `jm.fit` maximises. NumPyro is loaded on first use."""

from jmjax.bayes.posterior import Posterior
from jmjax.bayes.sampling import sample, sample_prior

__all__ = ["Posterior", "sample", "sample_prior"]
