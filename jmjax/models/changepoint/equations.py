"""The random change point model, for one subject (Jacqmin-Gadda and others, 2006).

::

    log tau   ~ N(Z_tau alpha, sd_tau^2)
    psi(Y(t)) = sum_k (Z_k beta_k + u_k) b_k(t) + e
    log T     ~ N(Z_x gamma + eta log tau, sd_T^2)

with ``b_0 = 1``, ``b_1 = (t - origin) / unit``, and then the powers of ``max(t - tau, 0)``.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jmjax.engine.contract import Equations, LogNormalTime, State, Trajectory
from jmjax.hazards import Hazard
from jmjax.hazards.laws import HazardParameters, Law, LogNormal, Proportional
from jmjax.numerics.arrays import Numbers


class Coefficients(NamedTuple):
    """The parameters."""

    line: Array  # beta_0 and beta_1
    after: tuple[Array, ...]  # beta_2 and so on
    alpha: Array
    log_sd_tau: Array
    gamma: Array
    eta: Array
    log_sd_onset: Array
    cure: Array | None
    hazards: tuple[HazardParameters, ...]
    eta_alpha: Array  # this and the next are of log T when tau is not known
    log_sd_marginal: Array


class Subject(NamedTuple):
    """A subject's covariates."""

    changepoint: Numbers
    onset: Numbers
    cure: Numbers | None
    hazards: tuple[Numbers, ...]


class Visit(NamedTuple):
    """A visit's time and covariates."""

    time: Numbers
    b_1: Numbers
    line: Numbers  # Z_0 and Z_1 b_1
    after: tuple[Numbers, ...]  # Z_2 and so on


def log_sd_marginal(eta: Array, sd_tau: Array, sd_onset: Array) -> Array:
    """The log of the standard deviation of log T."""
    return 0.5 * jnp.log((eta * sd_tau) ** 2 + sd_onset**2)


@dataclass(frozen=True)
class ChangePointEquations(Equations[Coefficients, Subject, Visit]):
    """`random` lists the k that have a random effect, and `baselines` the other transitions'."""

    powers: tuple[int, ...]
    random: tuple[int, ...]
    baselines: tuple[Hazard, ...]

    def latent(self, parameters: Coefficients, subject: Subject) -> LogNormalTime:
        mean_log = parameters.alpha @ subject.changepoint
        if parameters.cure is None or subject.cure is None:
            return LogNormalTime(mean_log, parameters.log_sd_tau)
        return LogNormalTime(mean_log, parameters.log_sd_tau, parameters.cure @ subject.cure)

    def trajectory(self, parameters: Coefficients, visit: Visit, state: State) -> Trajectory:
        assert state.bend is not None
        since = jnp.maximum(visit.time - state.bend, 0)
        b_after = [since**power for power in self.powers]
        mean = parameters.line @ visit.line
        for beta, design, b in zip(parameters.after, visit.after, b_after, strict=True):
            mean = mean + beta @ (design * b)
        bases = [jnp.ones(()), jnp.asarray(visit.b_1), *b_after]
        return Trajectory(mean, random_design=tuple(bases[k] for k in self.random))

    def hazards(self, parameters: Coefficients, subject: Subject, state: State) -> tuple[Law, ...]:
        assert state.log_bend is not None
        mean_log = parameters.gamma @ subject.onset + parameters.eta * state.log_bend
        laws: list[Law] = [LogNormal(mean_log, parameters.log_sd_onset, state.is_susceptible)]

        of_state = state.log_bend[None]
        if state.is_susceptible is not None:  # the cured have an effect of their own
            of_state = jnp.stack([state.log_bend * state.is_susceptible, 1 - state.is_susceptible])
        for kind, own, design in zip(
            self.baselines, parameters.hazards, subject.hazards, strict=True
        ):
            log_ratio = own.effects @ design
            if kind.changepoint:
                log_ratio = log_ratio + own.state_effects @ of_state
            laws.append(Proportional.of(kind, own.baseline, log_ratio))
        return tuple(laws)

    def marginal_hazard(self, parameters: Coefficients, subject: Subject) -> Law | None:
        if self.baselines or parameters.cure is not None:
            return None
        mean_log = parameters.gamma @ subject.onset + parameters.eta_alpha @ subject.changepoint
        return LogNormal(mean_log, parameters.log_sd_marginal)
