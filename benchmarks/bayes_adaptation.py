"""Our warm-up against NumPyro's, by effective draws for each gradient, which no load can change.

    python -m benchmarks.bayes_adaptation [seeds] [scenario ...]

Every warm-up starts from the same points and the same Hessian, and drives the same NUTS.
"""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
from numpyro.infer.hmc_util import warmup_adapter

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from jmjax.bayes import chains, runs, warmup
from jmjax.bayes.step_sizes import NOT_TUNING, Tuning

SUBJECTS = {"classes": 200, "knot": 100}
DRAWS = 500
ACCEPTANCE = chains.STATISTICS.index("acceptance_rate")
N_STEPS = chains.STATISTICS.index("n_steps")


class Trial(NamedTuple):
    label: str
    warm_up: Callable
    target_accept: float


@functools.cache
def no_tuning():
    return Tuning.starting_at(1.0, NOT_TUNING)


def one_draw(target, chain):
    """The chain after it, and its acceptance rate."""
    stretch = jax.device_get(chains._stretch(target, chain, 1, no_tuning()))
    return stretch.end, stretch.statistics[0, ACCEPTANCE]


@functools.cache
def adapter(count, target_accept, adapts_metric):
    start, update = warmup_adapter(
        count, adapt_mass_matrix=adapts_metric, dense_mass=True, target_accept_prob=target_accept
    )
    return start, jax.jit(update)


def numpyro_warmup(adapts_metric, target, starts, *, warmup, target_accept, **_):
    """NumPyro's whole warm-up, with its own settings."""
    start, update = adapter(warmup, target_accept, adapts_metric)
    ends = []
    for chain in starts:
        state = start((chain.theta,), chain.key, chain.step_size, chain.metric)
        for number in range(warmup):
            chain, accepted = one_draw(target, chain)
            state = update(number, accepted, (chain.theta,), state)
            metric = np.asarray(state.inverse_mass_matrix)
            chain = chain._replace(step_size=np.float64(state.step_size), metric=metric)
        ends.append(chain)
    return ends


def robbins_monro_stage(target, starts, count, tick, tune_to):
    """Steps that follow the acceptance rate with a falling gain, averaged over the later half."""
    ends = []
    positions = np.zeros((len(starts), count, len(starts[0].theta)))
    for chain, visited in zip(starts, positions, strict=True):
        log_steps = [np.log(chain.step_size)]
        for number in range(count):
            chain, accepted = one_draw(target, chain._replace(step_size=np.exp(log_steps[-1])))
            log_steps.append(log_steps[-1] + 2 * (accepted - tune_to) / np.sqrt(number + 5))
            visited[number] = chain.theta
        ends.append(chain._replace(step_size=np.exp(np.mean(log_steps[count // 2 : count]))))
    return chains.Advanced(ends, positions, statistics={})


def robbins_monro_warmup(*arguments, **options):
    with mock.patch.object(warmup, "advance", robbins_monro_stage):
        return warmup.warmed_up(*arguments, **options)


# NumPyro's warm-up ends above its target, so it gets the one that gives a like acceptance rate.
TRIALS = [
    Trial("jm.sample", warmup.warmed_up, 0.85),
    Trial("Robbins-Monro steps, blended metric", robbins_monro_warmup, 0.85),
    Trial("NumPyro's steps, the Hessian kept", functools.partial(numpyro_warmup, False), 0.75),
    Trial("NumPyro's steps and metric", functools.partial(numpyro_warmup, True), 0.75),
]


def measure(fit, trial, seed):
    """Least bulk ESS in 1,000 gradients, warm-up included; divergences; and acceptance."""
    stretch = chains._stretch
    gradients = []

    def counted(*arguments):
        found = jax.device_get(stretch(*arguments))
        gradients.append(found.statistics[:, N_STEPS].sum())
        return found

    with (
        mock.patch.object(runs, "warmed_up", trial.warm_up),
        mock.patch.object(chains, "_stretch", counted),
    ):
        posterior = runs.run(
            fit.mixture,
            fit.cohort,
            [fit.theta],
            draws=DRAWS,
            seed=seed,
            target_accept=trial.target_accept,
        )
    rate = 1000 * posterior.diagnostics["ess_bulk"].min() / sum(gradients)
    return rate, posterior.n_divergences, posterior.statistics["acceptance_rate"].mean()


def main(seeds=10, *names):
    warnings.simplefilter("ignore", jm.FitWarning)
    for name in names or SUBJECTS:
        case = SCENARIOS[name]
        fit = jm.fit(case.model, case.draw(0, SUBJECTS[name]))
        print(f"{name}: {fit.n_subjects} subjects, {len(fit.theta)} parameters")
        for trial in TRIALS:
            found = [measure(fit, trial, seed) for seed in range(int(seeds))]
            rates, divergences, accepted = np.transpose(found)
            error = rates.std(ddof=1) / np.sqrt(len(rates))
            print(
                f"  {trial.label}: {rates.mean():.1f} (SE {error:.1f}) in 1,000 gradients, "
                f"{divergences.sum():.0f} divergences, acceptance {accepted.mean():.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
