"""Simulation-based calibration: a truth drawn from the prior has a uniform rank among the draws.

    python -m benchmarks.bayes_calibration [replicates]

Formulas, scales and priors are fixed on a pilot cohort beforehand. Some priors are NumPyro
distributions, which tests their Jacobians; the rest are the defaults, narrowed.
"""

import sys
import warnings

import numpy as np
from numpyro import distributions
from scipy import stats

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from jmjax.bayes.named import natural_draws
from jmjax.bayes.runs import run
from jmjax.numerics.compiling import numerical

SCALE, KEPT, BINS = 0.1, 49, 5
PRIORS = {
    "classes": {
        "mean.intercept[1]": distributions.Normal(30, 1),
        "mean.intercept[2]": distributions.Normal(23, 1),
        "random.var(intercept)": distributions.Gamma(20, 4),
        "residual.sd": distributions.LogNormal(0.7, 0.3),
        "onset.scale[2]": distributions.LogNormal(4.45, 0.02),
    },
    "change point": {
        "trajectory2.intercept": distributions.Normal(-0.05, 0.01),
        "random.var(0)": distributions.Gamma(12, 10),
        "onset.sd": distributions.LogNormal(-3, 0.3),
    },
}
SUBJECTS = {"classes": 300, "change point": 60}


@numerical
def ranks(name, replicates):
    case, priors = SCENARIOS[name], PRIORS[name]
    pilot = case.draw(0, SUBJECTS[name])
    prior = jm.sample_prior(case.model, pilot, priors, replicates, prior_scale=SCALE)
    mixture, found = prior.mixture, []

    def ordered(draws):
        return natural_draws(mixture, np.apply_along_axis(mixture.in_standard_order, 1, draws))

    for seed, (_, truth) in enumerate(prior.draws.iterrows()):
        cohort = jm.simulate(
            prior, pilot.subjects, params=truth, schedule=[0, 3, 6, 9, 12], seed=seed
        )
        start = prior.theta_draws[0, seed - 1]  # another draw, which knows nothing of this truth
        posterior = run(mixture, cohort, [start], priors, 5 * KEPT, 1, seed, 100, prior_scale=SCALE)
        found.append(
            (ordered(posterior.thinned(KEPT)) < ordered(prior.theta_draws[0, [seed]])).sum(0)
        )
    return mixture.naming.names, np.array(found)


def main(replicates=100):
    warnings.simplefilter("ignore", jm.FitWarning)
    for name in PRIORS:
        names, found = ranks(name, int(replicates))
        counts = [np.bincount(x * BINS // (KEPT + 1), minlength=BINS) for x in found.T]
        p = stats.chisquare(counts, axis=1).pvalue
        adjusted = min(1, p.min() * len(p))
        verdict = "pass" if adjusted > 0.05 else "FAIL"
        print(f"{name}: {len(p)} parameters, least p {p.min():.3f} ({names[p.argmin()]})")
        print(f"  after Bonferroni's adjustment {adjusted:.2f}: {verdict}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
