"""What midpoint imputation and treating death as censoring do to the change point model.

    python -m benchmarks.death_bias [replicates]

Cohorts of 1,000 come from the model with death, seen every three years. It also times that model
on 2,960 subjects.
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from benchmarks.timing import timed
from jmjax import predictions

CASE = SCENARIOS["change point with death"]
PROFILE = {"x": [0]}


def right_censored(cohort, end, status, causes):
    outcome = jm.RightCensored("end", "status", "entry", causes)
    subjects = cohort.subjects.assign(end=end, status=status)
    return jm.Cohort(cohort.visits, subjects, id="id", time="age", outcome=outcome)


def analyses(cohort):
    """The model and the data of each way to analyse a cohort."""
    seen, onset = cohort.subjects, {1: "onset"}
    ill, middle = seen["diagnosis"].notna(), (seen["last_healthy"] + seen["diagnosis"]) / 2
    plain, competing = (
        replace(CASE.model, hazards=x) for x in (None, {"death": CASE.model.hazards["death"]})
    )
    return {
        "full model": (CASE.model, cohort),
        "midpoints, death competing": (
            competing,
            right_censored(
                cohort,
                middle.fillna(seen["end"]),
                np.where(ill, 1, 2 * seen["died"]),
                onset | {2: "death"},
            ),
        ),
        "exact onsets, death as censoring": (
            plain,
            right_censored(
                cohort, seen["true_onset"].fillna(seen["end"]), seen["true_onset"].notna(), onset
            ),
        ),
        "midpoints, death as censoring": (
            plain,
            right_censored(cohort, middle.fillna(seen["last_healthy"]), ill, onset),
        ),
    }


def quantities(fit):
    medians = predictions.medians(fit, PROFILE, intervals=None)["median"]
    risk = predictions.incidence(fit, PROFILE, 90, start=80, intervals=None)["incidence"][0]
    return {
        "median change point": medians[0],
        "median onset": medians[1],
        "risk from 80 to 90, %": 100 * risk,
    }


def main(replicates=40):
    warnings.simplefilter("ignore", jm.FitWarning)
    truth, rows = jm.fit(CASE.model, CASE.draw(0), fixed=CASE.truth), {}
    for seed in range(int(replicates)):
        for name, (model, cohort) in analyses(CASE.draw(seed)).items():
            fit = jm.fit(model, cohort, init=truth)
            if fit.converged:
                rows[name, seed] = quantities(fit)
    errors = (pd.DataFrame(rows).T - pd.Series(quantities(truth))).groupby(level=0, sort=False)
    print("Truth", quantities(truth), "Bias", errors.mean().round(2).to_string(), sep="\n")
    print("Its Monte Carlo error", errors.sem().round(2).to_string(), errors.size(), sep="\n")

    large = CASE.draw(0, 2960)
    for state in ("first", "warm"):
        fit, cpu, _ = timed(lambda: jm.fit(CASE.model, large, starts=1))
        print(f"2,960 subjects, one start, {state}: {cpu:.1f} CPU s, converged {fit.converged}")


if __name__ == "__main__":
    main(*sys.argv[1:])
