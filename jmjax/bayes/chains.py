"""NumPyro's NUTS, run in short compiled stretches so that chains share cores and can be resumed."""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.bayes.positions import Positions
from jmjax.bayes.priors import Prior
from jmjax.engine.compiling import compiled
from jmjax.engine.contract import Structure
from jmjax.engine.derivatives import Stack, total_with_gradient
from jmjax.log_likelihood import Likelihood
from jmjax.models.parameter_map import ModelMap
from jmjax.numerics.arrays import PyTree
from jmjax.numerics.compiling import numerical
from jmjax.optimize.objective import Derivatives

STRETCH = 25  # draws in one compiled call
MOST_DEPTH = 7  # with a good metric, paths are far shorter; without, longer ones cost hours
STATISTICS = ("lp", "energy", "acceptance_rate", "n_steps", "step_size", "diverging")


class Target(NamedTuple):
    """The posterior, as arrays that compiled code takes."""

    structure: Structure
    parameter_map: ModelMap
    prior: Prior
    positions: Positions
    stacks: list[Stack]

    @classmethod
    def of(cls, likelihood: Likelihood, prior: Prior, positions: Positions) -> "Target":
        """Put a likelihood and a prior on the device."""
        mixture = likelihood.mixture
        model = (mixture.structure, mixture.parameter_map)
        return jax.device_put(cls(*model, prior, positions, likelihood.stacked()))

    def potential(self, position: jax.Array) -> jax.Array:
        """Minus the log of the posterior density."""
        theta, log_prior = _theta_and_prior(
            self.parameter_map, self.prior, self.positions, position
        )
        log_likelihood = total_with_gradient(self.structure, self.parameter_map, theta, self.stacks)
        return -log_likelihood - log_prior


class Chain(NamedTuple):
    """All that a chain needs to go on."""

    theta: np.ndarray  # its position, on the scale of `Positions`
    potential: float
    gradient: np.ndarray
    step_size: float
    metric: np.ndarray  # about the posterior covariance
    key: np.ndarray


def log_density_at(
    likelihood: Likelihood, prior: Prior, positions: Positions, position: np.ndarray
) -> Derivatives:
    """Minus `Target.potential` and its gradient, from code that the fit has compiled."""
    found = _prior_part(likelihood.mixture.parameter_map, prior, positions, position)
    (theta, log_prior), (jacobian, gradient) = jax.device_get(found)
    data = likelihood.derivatives(theta)
    return Derivatives(data.value + log_prior, data.gradient @ jacobian + gradient)


def advance(
    target: Target,
    chains: list[Chain],
    count: int,
    tune_to: float | None,
    tick: Callable[[int], object],
) -> tuple[list[Chain], np.ndarray, dict[str, np.ndarray]]:
    """Take `count` draws in each chain, tuning the step size if given an acceptance rate.

    Returns the chains, their draws ``[chain, draw, position]``, and the sampler's statistics.
    """
    stop = threading.Event()

    @numerical
    def run(chain: Chain) -> tuple[Chain, list[PyTree]]:
        kept = []
        for first in range(0, count, STRETCH):
            if stop.is_set():
                break
            size = min(STRETCH, count - first)
            chain, *part = jax.device_get(_stretch(target, chain, size, tune_to or 0.0, first))
            kept.append(jax.tree.map(lambda x, size=size: x[:size], part))
            tick(size)
        return chain, kept

    with ThreadPoolExecutor(min(len(chains), os.cpu_count() or 1)) as pool:
        try:
            ends, parts = zip(*pool.map(run, chains), strict=True)
        finally:
            stop.set()  # after Ctrl-C or an error, the pool waits for the current stretches alone
    draws, statistics = (
        np.array([np.concatenate([x[k] for x in own]) for own in parts]) for k in (0, 1)
    )
    if tune_to is not None:  # the last stretches' average is steadier than the last step
        steps = np.exp(np.log(statistics[:, count // 2 :, STATISTICS.index("step_size")]).mean(1))
        ends = tuple(x._replace(step_size=step) for x, step in zip(ends, steps, strict=True))
    return list(ends), draws, dict(zip(STATISTICS, np.moveaxis(statistics, 2, 0), strict=True))


def _theta_and_prior(
    parameter_map: ModelMap, prior: Prior, positions: Positions, position: jax.Array
) -> tuple[jax.Array, jax.Array]:
    theta, log_jacobian = positions.theta(parameter_map, position)
    return theta, prior.log_density(parameter_map, theta) + log_jacobian


@functools.partial(compiled, is_light=True)
def _prior_part(
    parameter_map: ModelMap, prior: Prior, positions: Positions, position: jax.Array
) -> PyTree:
    """`_theta_and_prior`, and its derivatives."""

    def twice(at: jax.Array) -> tuple[PyTree, PyTree]:
        values = _theta_and_prior(parameter_map, prior, positions, at)
        return values, values

    derivatives, values = jax.jacfwd(twice, has_aux=True)(position)
    return values, derivatives


@compiled
def _stretch(
    target: Target, chain: Chain, count: int, tune_to: float, tuned: int
) -> tuple[Chain, jax.Array, jax.Array]:
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import ParamInfo

    start, transition = hmc(target.potential, algo="NUTS")
    state = start(
        ParamInfo(chain.theta, chain.potential, chain.gradient),
        num_warmup=0,
        step_size=chain.step_size,
        inverse_mass_matrix=chain.metric,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        dense_mass=True,
        max_tree_depth=MOST_DEPTH,
        rng_key=chain.key,
    )

    def one(
        i: jax.Array, carried: tuple[PyTree, jax.Array, jax.Array]
    ) -> tuple[PyTree, jax.Array, jax.Array]:
        state, draws, statistics = carried
        state, step = transition(state), state.adapt_state.step_size
        row = [
            -state.potential_energy,
            state.energy,
            state.accept_prob,
            state.num_steps,
            step,
            state.diverging,
        ]
        gain = jnp.where(tune_to > 0, 2 / jnp.sqrt(tuned + i + 5.0), 0)  # Robbins and Monro
        tuning = state.adapt_state._replace(
            step_size=step * jnp.exp(gain * (state.accept_prob - tune_to))
        )
        return (
            state._replace(adapt_state=tuning),
            draws.at[i].set(state.z),
            statistics.at[i].set(jnp.array(row)),
        )

    empty = jnp.zeros((STRETCH, len(chain.theta))), jnp.zeros((STRETCH, len(STATISTICS)))
    state, draws, statistics = jax.lax.fori_loop(0, count, one, (state, *empty))
    end = Chain(
        state.z,
        state.potential_energy,
        state.z_grad,
        state.adapt_state.step_size,
        chain.metric,
        state.rng_key,
    )
    return end, draws, statistics
