"""NumPyro's NUTS, run in short compiled stretches so that chains share cores and can be resumed."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.bayes.step_sizes import NOT_TUNING, Tuning
from jmjax.bayes.target import Target
from jmjax.engine.compiling import compiled
from jmjax.numerics.compiling import numerical

if TYPE_CHECKING:
    from numpyro.infer.hmc import HMCState

Tick: TypeAlias = Callable[[int], object]  # is told how many more draws have been made

STRETCH = 25  # draws in one compiled call
MOST_DEPTH = 7  # with a good metric, paths are far shorter; without, longer ones cost hours
STATISTICS = ("lp", "energy", "acceptance_rate", "n_steps", "step_size", "diverging")  # ArviZ's


class Chain(NamedTuple):
    """All that a chain needs to go on. Saved files hold these fields by name."""

    theta: np.ndarray  # its position, on the scale of `Positions`
    potential: float
    gradient: np.ndarray
    step_size: float | jax.Array
    metric: np.ndarray  # about the posterior covariance
    key: np.ndarray


class Advanced(NamedTuple):
    """Chains that have moved on, with ``[chain, draw, position]`` and ``[chain, draw]`` arrays."""

    chains: list[Chain]
    positions: np.ndarray
    statistics: dict[str, np.ndarray]


def advance(
    target: Target, chains: Sequence[Chain], count: int, tick: Tick, tune_to: float = NOT_TUNING
) -> Advanced:
    """Take `count` draws in each chain, tuning the step size if given an acceptance rate."""
    stop = threading.Event()

    @numerical
    def run(chain: Chain) -> list[_Stretch]:
        tuning = Tuning.starting_at(chain.step_size, tune_to)
        stretches = []
        for done in range(0, count, STRETCH):
            if stop.is_set():
                break
            size = min(STRETCH, count - done)
            stretch = jax.device_get(_stretch(target, chain, size, tuning))
            stretches.append(stretch)
            chain = stretch.end
            tuning = stretch.tuning
            tick(size)
        return stretches

    starting = threading.Lock()

    def run_once_started(chain: Chain) -> list[_Stretch]:
        with starting:
            pass
        return run(chain)

    with ThreadPoolExecutor(min(len(chains), os.cpu_count() or 1)) as pool:
        try:
            # The pool loses a thread if Ctrl-C cuts into its start, so none works until all have.
            with starting:
                pending = pool.map(run_once_started, chains)
            runs = list(pending)
        finally:
            stop.set()  # after Ctrl-C or an error, the pool waits for the current stretches alone

    def joined(part: Callable[[_Stretch], jax.Array]) -> np.ndarray:
        by_chain = [np.concatenate([part(stretch) for stretch in own]) for own in runs]
        return np.array(by_chain)[:, :count]  # the last stretch may not be full

    def ended(last: _Stretch) -> Chain:
        if tune_to == NOT_TUNING:
            return last.end
        return last.end._replace(step_size=last.tuning.average_step)

    statistics = joined(lambda stretch: stretch.statistics)
    return Advanced(
        chains=[ended(own[-1]) for own in runs],
        positions=joined(lambda stretch: stretch.positions),
        statistics={name: statistics[..., k] for k, name in enumerate(STATISTICS)},
    )


class _Stretch(NamedTuple):
    """A chain after up to `STRETCH` draws, with a row for each and then rows of zeros."""

    end: Chain
    tuning: Tuning
    positions: jax.Array
    statistics: jax.Array


@compiled
def _stretch(target: Target, chain: Chain, count: int, tuning: Tuning) -> _Stretch:
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import ParamInfo

    start, transition = hmc(target.potential, algo="NUTS")
    first = start(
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

    def draw(number: jax.Array, so_far: _Stretch) -> _Stretch:
        before = so_far.end
        state = transition(_resumed(first, before))
        tuned = so_far.tuning.after(state.accept_prob)
        after = before._replace(
            theta=state.z,
            potential=state.potential_energy,
            gradient=state.z_grad,
            step_size=jnp.where(tuned.is_on, tuned.next_step, before.step_size),
            key=state.rng_key,
        )
        return _Stretch(
            end=after,
            tuning=tuned,
            positions=so_far.positions.at[number].set(state.z),
            statistics=so_far.statistics.at[number].set(_statistics(state)),
        )

    empty = _Stretch(
        end=chain._replace(key=first.rng_key),
        tuning=tuning,
        positions=jnp.zeros((STRETCH, len(chain.theta))),
        statistics=jnp.zeros((STRETCH, len(STATISTICS))),
    )
    return jax.lax.fori_loop(0, count, draw, empty)


def _resumed(state: "HMCState", chain: Chain) -> "HMCState":
    """NumPyro's state, moved to where a chain with the same metric is."""
    return state._replace(
        z=chain.theta,
        potential_energy=chain.potential,
        z_grad=chain.gradient,
        adapt_state=state.adapt_state._replace(step_size=chain.step_size),
        rng_key=chain.key,
    )


def _statistics(state: "HMCState") -> jax.Array:
    by_name = {
        "lp": -state.potential_energy,
        "energy": state.energy,
        "acceptance_rate": state.accept_prob,
        "n_steps": state.num_steps,
        "step_size": state.adapt_state.step_size,
        "diverging": state.diverging,
    }
    return jnp.array([by_name[name] for name in STATISTICS])
