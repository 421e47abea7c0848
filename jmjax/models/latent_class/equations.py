"""The joint latent class model, for one subject in one class g (Rouanet and others, 2016).

::

    p_g           = softmax_g(X_p zeta_g)
    psi_k(Y_k(t)) = X(t) beta_g + X_c c_k + Z(t) u + a_k + e_k
    alpha(t | g)  = alpha0_g(t) exp(X_e gamma_g),    for each transition
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jmjax.engine.contract import Classes, Equations, State, Trajectory
from jmjax.hazards import Hazard
from jmjax.hazards.laws import HazardParameters, Law, Proportional
from jmjax.models.latent_class.description import Knot
from jmjax.numerics.arrays import Numbers


class Coefficients(NamedTuple):
    """One class's parameters."""

    zeta: Array
    hazards: tuple[HazardParameters, ...]
    beta: Array | None = None  # with the contrasts c
    knot: Array | None = None
    knot_slopes: Array | None = None


class Subject(NamedTuple):
    """A subject's covariates."""

    membership: Numbers
    hazards: tuple[Numbers, ...]


class Visit(NamedTuple):
    """The designs of one score."""

    mean: Numbers  # X, and X_c for its marker
    random: Numbers  # Z
    own_intercepts: Numbers | None  # which marker's a it takes
    time: Numbers | None  # for a knot


@dataclass(frozen=True)
class LatentClassEquations(Equations[Coefficients, Subject, Visit]):
    """`baselines` has one for each transition."""

    baselines: tuple[Hazard, ...]
    knot: Knot | None

    def latent(self, parameters: Coefficients, subject: Subject) -> Classes:
        return Classes(log_odds=parameters.zeta @ subject.membership, bend=parameters.knot)

    def trajectory(self, parameters: Coefficients, visit: Visit, state: State) -> Trajectory:
        assert parameters.beta is not None
        mean = parameters.beta @ visit.mean
        random_design = [jnp.asarray(visit.random)]
        if self.knot is not None:
            assert visit.time is not None and state.bend is not None
            assert parameters.knot_slopes is not None
            u = (visit.time - state.bend) / self.knot.unit
            v = jnp.sqrt(u**2 + self.knot.smoothing**2)
            mean = mean + jnp.stack([u, v]) @ parameters.knot_slopes
            if self.knot.random:
                random_design += [(u - v) / 2, (u + v) / 2]
        if visit.own_intercepts is not None:
            random_design.append(jnp.asarray(visit.own_intercepts))
        return Trajectory(mean, tuple(random_design))

    def hazards(self, parameters: Coefficients, subject: Subject, state: State) -> tuple[Law, ...]:
        each = zip(self.baselines, parameters.hazards, subject.hazards, strict=True)
        return tuple(
            Proportional.of(kind, own.baseline, log_ratio=own.effects @ design)
            for kind, own, design in each
        )
