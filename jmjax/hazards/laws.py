"""The law of one transition, for one subject in one latent state."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jmjax.hazards.base import Hazard, Rates
from jmjax.numerics.arrays import PyTree
from jmjax.numerics.special import IMPOSSIBLE, log_normal_density, log_normal_tail


class Law(Protocol):
    """A pytree that gives a hazard at any time."""

    def at(self, time: PyTree) -> Rates:
        """The hazard at one time, given as the features that it takes."""


class HazardParameters(NamedTuple):
    """A proportional hazard's baseline, and the effects of covariates and of the latent state."""

    baseline: PyTree
    effects: Array
    state_effects: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Proportional:
    """``alpha(t) = alpha0(t) exp(log_ratio)``."""

    kind: Hazard = field(metadata={"static": True})
    coefficients: PyTree
    log_ratio: Array
    ratio: Array

    @classmethod
    def of(cls, kind: Hazard, coefficients: PyTree, log_ratio: Array) -> "Proportional":
        """The law, with the ratio taken once for all times."""
        return cls(kind, coefficients, log_ratio, jnp.exp(log_ratio))

    def at(self, time: PyTree) -> Rates:
        baseline = self.kind.baseline(self.coefficients, time)
        return Rates(baseline.cumulative * self.ratio, baseline.log_rate + self.log_ratio)


class LogNormal(NamedTuple):
    """``log T ~ N(mean_log, sd^2)``, unless `is_susceptible` is 0. It takes the log of time."""

    mean_log: Array
    log_sd: Array
    is_susceptible: Array | None = None

    def at(self, time: Array) -> Rates:
        z = (time - self.mean_log) * jnp.exp(-self.log_sd)
        cumulative = -log_normal_tail(z)
        log_rate = log_normal_density(z) - (self.log_sd + time) + cumulative
        if self.is_susceptible is None:
            return Rates(cumulative, log_rate)
        ruled_out = IMPOSSIBLE * (1 - self.is_susceptible)
        return Rates(cumulative * self.is_susceptible, log_rate + ruled_out)


class Scaled(NamedTuple):
    """Any law's hazard, times ``exp(log_ratio)``."""

    law: Law
    log_ratio: Array

    def at(self, time: PyTree) -> Rates:
        rates = self.law.at(time)
        return Rates(rates.cumulative * jnp.exp(self.log_ratio), rates.log_rate + self.log_ratio)
