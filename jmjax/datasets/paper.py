"""The 2006 paper's change point model, and a cohort simulated after it."""

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.models.changepoint import ChangePointModel
from jmjax.simulation import simulate

PAPER_MODEL = ChangePointModel(
    "BVRT",
    degree=3,
    random=[0, 2, 3],
    origin=65,
    unit=10,
    trajectory="low_education",
    changepoint="low_education",
    onset="low_education",
)

# The 2006 paper's estimates, unrounded to agree with both of its tables. It prints no variances:
# these give about as many cases and out-of-range scores as it reports.
PAPER_PARAMS = {
    "trajectory0.intercept": 12.5,
    "trajectory0.low_education": -1.85,
    "trajectory1.intercept": -0.8,
    "trajectory1.low_education": 0.51,
    "trajectory2.intercept": -0.19,
    "trajectory2.low_education": 0.18,
    "trajectory3.intercept": 0.012,
    "trajectory3.low_education": -0.0117,
    "random.var(0)": 1.3225,
    "random.cov(0,2)": -0.008625,
    "random.cov(0,3)": 0.000184,
    "random.var(2)": 0.000625,
    "random.cov(2,3)": -1.8e-05,
    "random.var(3)": 6.4e-07,
    "residual.sd": 1.55,
    "changepoint.intercept": 4.5031,
    "changepoint.low_education": -0.2589,
    "changepoint.sd": 0.085,
    "onset.intercept": 1.0865,
    "onset.low_education": 0.1307,
    "onset.log_changepoint": 0.768,
    "onset.sd": 0.05,
}

LOW_EDUCATION_SHARE = 0.38
ENTRY_AGE_SHAPE = (1.15, 2.3)  # of a Beta distribution, stretched over the ages from 65 to 97
SCHEDULE = [1, 3, 5, 8, 10]  # years since entry
LAST_VISIT_SHARES = np.array([0.12, 0.12, 0.13, 0.11, 0.52])  # of subjects, by their last visit
MISSING_SHARE = 0.25  # of scores


def paper_cohort(n_subjects: int = 2960, seed: int = 0) -> Cohort:
    """A cohort simulated with the 2006 paper's design, from `PAPER_MODEL` at `PAPER_PARAMS`.

    Parameters
    ----------
    n_subjects
        By default, as many as in the paper.
    seed
        The same seed gives the same cohort.

    Returns
    -------
    Cohort
        Scores of ``BVRT`` by ``age``, the covariate ``low_education``, and onset.
    """
    random = np.random.default_rng([seed, 1])
    n_offered = int(1.3 * n_subjects) + 50  # those who are ill before entry will be left out
    subjects = pd.DataFrame(
        {
            "low_education": (random.random(n_offered) < LOW_EDUCATION_SHARE).astype(int),
            "entry": 65 + 32 * random.beta(*ENTRY_AGE_SHAPE, n_offered),
        }
    )
    still_attending = LAST_VISIT_SHARES[::-1].cumsum()[::-1]
    dropout = LAST_VISIT_SHARES / still_attending
    cohort = simulate(
        PAPER_MODEL,
        subjects,
        params=PAPER_PARAMS,
        schedule=SCHEDULE,
        dropout=list(dropout[:-1]),
        missing=MISSING_SHARE,
        select=True,
        seed=seed,
    )
    return cohort.resample(np.arange(n_subjects))
