"""Bias and coverage of the change point model, on cohorts simulated like the 2006 paper's.

    python -m benchmarks.changepoint_recovery [replicates]            # 2,960 subjects
    python -m benchmarks.changepoint_recovery [replicates] rounding   # the paper's section 5.4
    python -m benchmarks.changepoint_recovery [replicates] profile    # two covariances, profiled

The first fits each cohort from four starts, none of which knows the truth. The second fits 1,000
subjects from the truth, with the scores as drawn and again rounded and cut to 0-15. The third
counts how often a likelihood-ratio test keeps the true value, which is the profile's coverage.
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


def profile_coverage(replicates):
    kept = []
    for cohort in map(full_size, range(replicates)):
        fit, row = jm.fit(PAPER_MODEL, cohort, init=PAPER_PARAMS), {}
        for name in ("random.cov(0,3)", "random.cov(2,3)"):
            held = jm.fit(PAPER_MODEL, cohort, init=PAPER_PARAMS, fixed={name: PAPER_PARAMS[name]})
            row[name] = 2 * (fit.loglik - held.loglik) < 3.841
        kept.append(row | {"on the boundary": "On the boundary" in str(fit)})
    print(pd.DataFrame(kept).mean())


def main(replicates=200, study=""):
    warnings.simplefilter("ignore", jm.FitWarning)
    if study == "profile":
        return profile_coverage(int(replicates))
    rounding = study == "rounding"
    options = {"init": PAPER_PARAMS} if rounding else {"starts": 4}
    for draw in (gaussian, rounded) if rounding else (full_size,):
        found = jm.simulation_study(PAPER_MODEL, draw, PAPER_PARAMS, int(replicates), **options)
        errors = (found.estimates - pd.Series(PAPER_PARAMS)) ** 2
        print(
            draw.__name__,
            found,
            "Root mean square error",
            errors.mean() ** 0.5,
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
