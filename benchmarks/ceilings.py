"""Cohorts of one class whose scores have a ceiling: how many classes BIC picks, and the bias.

    python -m benchmarks.ceilings [cohorts]

Scores are seen five times in 1,000 subjects, and are either exact or whole numbers.
"""

import sys
import warnings
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd

import jmjax as jm
from benchmarks.timing import markdown

SUBJECTS, TIMES, CEILING = 1000, np.arange(0.0, 10, 2), 30
SLOPE, BETWEEN, WITHIN = -0.2, 2.0, 1.5
SHARES = (0.06, 0.125, 0.25, 0.5)  # of the scores at the ceiling; the default censors from 0.1


def draw(seed, share, is_rounded):
    random = np.random.default_rng(seed)
    spread = np.sqrt(BETWEEN**2 + WITHIN**2 + (SLOPE * TIMES).var())
    middle = CEILING - is_rounded / 2 + spread * NormalDist().inv_cdf(share)
    intercept = middle - SLOPE * TIMES.mean()
    scores = intercept + SLOPE * TIMES + random.normal(0, BETWEEN, (SUBJECTS, 1))
    scores = scores + random.normal(0, WITHIN, scores.shape)
    scores = (scores.round() if is_rounded else scores).clip(max=CEILING).ravel()
    visits = {"id": np.arange(SUBJECTS).repeat(len(TIMES)), "t": np.tile(TIMES, SUBJECTS)}
    truth = {
        "mean.intercept": intercept,
        "mean.t": SLOPE,
        "random.var(intercept)": BETWEEN**2,
        "residual.sd": WITHIN,
    }
    return jm.Cohort(pd.DataFrame(visits | {"y": scores}), id="id", time="t"), pd.Series(truth)


def study(label, model, share, is_rounded, n_cohorts):
    n_right, errors = 0, []
    for seed in range(n_cohorts):
        cohort, truth = draw(seed, share, is_rounded)
        selection = jm.select_classes(model, cohort, 2)
        n_right += selection.best.model.classes == 1
        table = selection.fits[1].summary()
        errors.append((table["estimate"] - truth) / table["se"])
    row = {
        "Scores": "whole" if is_rounded else "exact",
        "At the ceiling": f"{100 * share:g}%",
        "Link": label,
        "One class": f"{n_right} of {n_cohorts}",
    }
    row |= {name: f"{bias:+.2f}" for name, bias in pd.DataFrame(errors).mean().items()}
    print(markdown([row]).splitlines()[-1], file=sys.stderr, flush=True)
    return row


def main(n_cohorts=20):
    warnings.simplefilter("ignore", jm.FitWarning)
    default = jm.LatentClassModel("y", by_class="t")
    models = {"default": default, "Identity": replace(default, markers={"y": jm.links.Identity()})}
    rows = [
        study(label, model, share, is_rounded, int(n_cohorts))
        for label, model in models.items()
        for is_rounded in (False, True)
        for share in SHARES
    ]
    print(markdown(rows), "\nThe last columns are the mean error, in standard errors.")


if __name__ == "__main__":
    main(*sys.argv[1:])
