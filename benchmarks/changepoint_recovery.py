"""Bias and coverage of the change point model, on cohorts simulated like the 2006 paper's.

    python -m benchmarks.changepoint_recovery [replicates] [subjects] [rounded]

With `rounded`, scores are rounded and cut to 0-15, as in the paper's section 5.4. Each fit has
four starts, none of which knows the truth.
"""

import sys
import warnings

import pandas as pd

import jmjax as jm
from jmjax.datasets import PAPER_MODEL, PAPER_PARAMS, paper_cohort


def rounded(cohort):
    visits = cohort.visits.assign(BVRT=cohort.visits["BVRT"].round().clip(0, 15))
    return jm.Cohort(visits, cohort.subjects, id="id", time="age", outcome=cohort.columns.outcome)


def main(replicates=200, subjects=2960, scores="gaussian"):
    def draw(seed):
        cohort = paper_cohort(int(subjects), seed)
        return rounded(cohort) if scores == "rounded" else cohort

    warnings.simplefilter("ignore", jm.FitWarning)
    study = jm.simulation_study(PAPER_MODEL, draw, PAPER_PARAMS, int(replicates), starts=4)
    print(study)
    print(pd.Series(study.failures, dtype=str).value_counts().to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
