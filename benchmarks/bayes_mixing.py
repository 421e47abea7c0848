"""How well the default sampler mixes, and its speed beside NumPyro's defaults on one posterior.

python -m benchmarks.bayes_mixing [weibull_G2 | small | simulated | paquid | numpyro ...]
"""

import sys
import warnings

import jax
import numpy as np

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from benchmarks.timing import timed
from jmjax.bayes.diagnostics import diagnostics
from jmjax.bayes.named import natural_draws
from jmjax.bayes.priors import Prior
from tests import references

NAMES = {
    "weibull_G2": "lcmm/weibull_G2",
    "small": "illness_death/small",
    "paquid": "changepoint/at_best_known_optimum",
}


SHORT = {"paquid": {"draws": 60, "warmup": 80}}  # its paths are long, and a full run is slow


def problem(name):
    if name == "simulated":
        return SCENARIOS["change point"].model, SCENARIOS["change point"].draw(0)
    case = references.load(NAMES[name])
    return case.model, case.cohort


def mixing(name, **options):
    model, cohort = problem(name)
    fit = jm.fit(model, cohort)
    posterior, cpu, wall = timed(lambda: jm.sample(model, cohort, init=fit, **options))
    table = posterior.summary()
    gap = ((table["estimate"] - fit.params) / table["se"]).abs().max()
    print(f"{name}: {posterior.headline()[0]}; medians within {gap:.2f} SD of the fit")
    steps = posterior.statistics["n_steps"].mean()
    print(
        f"  {cpu:.0f} CPU s, {wall:.0f} s, {steps:.0f} steps a draw",
        *posterior.notes,
        sep="\n  ",
        flush=True,
    )


def against_numpyro():
    """Both pay for warm-up, and ours for its search for the mode. Run alone, both compile too."""
    from numpyro.infer import MCMC, NUTS

    model, cohort = problem("weibull_G2")
    ours, our_cpu, _ = timed(lambda: jm.sample(model, cohort))
    likelihood = jm.likelihood(ours, cohort)
    prior = Prior.of(ours.mixture, None)

    def potential(theta):
        return -likelihood(theta) - prior.log_density(ours.mixture.parameter_map, theta)

    def theirs():
        kernel = NUTS(potential_fn=potential)
        run = MCMC(
            kernel,
            num_warmup=1000,
            num_samples=1000,
            num_chains=4,
            chain_method="sequential",
            progress_bar=False,
        )
        run.run(
            jax.random.key(0),
            init_params=np.random.default_rng(0).uniform(-2, 2, (4, len(likelihood.names))),
        )
        return np.asarray(run.get_samples(group_by_chain=True))

    with jax.enable_x64(True):
        draws, their_cpu, _ = timed(theirs)
        natural = natural_draws(ours.mixture, ours.mixture.aligned(draws, ours.reference))
    # Adding up each chain's own ESS forgives them any chain that is stuck at another mode.
    apart = sum(diagnostics(chain[None])["ess_bulk"] for chain in natural).min()
    our_rate = ours.diagnostics["ess_bulk"].min() / our_cpu
    together = diagnostics(natural)["ess_bulk"].min()
    print(f"ours: least ESS {our_rate * our_cpu:.0f} in {our_cpu:.0f} CPU s")
    for label, size in (("chains together", together), ("chains apart", apart)):
        ratio = our_rate * their_cpu / size
        print(f"NumPyro, {label}: {size:.0f} in {their_cpu:.0f} CPU s; ours is {ratio:.1f} times")


if __name__ == "__main__":
    warnings.simplefilter("ignore", jm.FitWarning)
    for name in sys.argv[1:] or [*NAMES, "simulated", "numpyro"]:
        against_numpyro() if name == "numpyro" else mixing(name, **SHORT.get(name, {}))
