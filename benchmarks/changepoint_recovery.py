"""Bias and coverage of the change point model, on cohorts simulated like the 2006 paper's.

    python -m benchmarks.changepoint_recovery [replicates]            # 2,960 subjects
    python -m benchmarks.changepoint_recovery [replicates] rounding   # the paper's section 5.4

The first fits each cohort from four starts, none of which knows the truth. The second fits 1,000
subjects from the truth, with the scores as drawn and again rounded and cut to 0-15.
"""

import sys
import warnings

import pandas as pd

import jmjax as jm
from jmjax.datasets import PAPER_MODEL, PAPER_PARAMS, paper_cohort


def gaussian(seed):
    return paper_cohort(1000, seed)


def rounded(seed):
    cohort = gaussian(seed)
    visits = cohort.visits.assign(BVRT=cohort.visits["BVRT"].round().clip(0, 15))
    return jm.Cohort(visits, cohort.subjects, id="id", time="age", outcome=cohort.columns.outcome)


def full_size(seed):
    return paper_cohort(seed=seed)


def main(replicates=200, rounding=False):
    warnings.simplefilter("ignore", jm.FitWarning)
    options = {"init": PAPER_PARAMS} if rounding else {"starts": 4}
    for draw in (gaussian, rounded) if rounding else (full_size,):
        study = jm.simulation_study(PAPER_MODEL, draw, PAPER_PARAMS, int(replicates), **options)
        errors = (study.estimates - pd.Series(PAPER_PARAMS)) ** 2
        print(
            draw.__name__,
            study,
            "Root mean square error",
            errors.mean() ** 0.5,
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
