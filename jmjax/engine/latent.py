"""A latent state as weighted components: its classes, or quadrature nodes over its log time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine.contract import Classes, LogNormalTime, Rule, State
from jmjax.engine.small import stored
from jmjax.engine.taylor import COMPONENT, elementwise, log_sum_exp, value_of
from jmjax.numerics import quadrature
from jmjax.numerics.arrays import Numbers
from jmjax.numerics.special import IMPOSSIBLE, log_normal_density

NODES = 64  # before any refinement
REACH = 6.5  # in standard deviations each side
PANEL_NODES = 4  # in each piece of a rule that is split
PAPER_NODES = 50
NEVER = 1e30  # the change point of those who have none


class Components(NamedTuple):
    """Each component's log-weight, and the log of its change point or the time of its knot."""

    log_weight: Array
    position: Array | None

    @property
    def shares(self) -> Array:
        """The components' probabilities."""
        return jax.nn.softmax(self.log_weight, COMPONENT)

    def mean(self, values: Array) -> Array:
        """The expectation of ``[..., inner, component, subject]`` values, keeping every axis."""
        return (self.shares * values).sum(axis=-2, keepdims=True)

    def weighted(self, log_factor: Array | float) -> "Components":
        """The components, given something that has this log-probability in each."""
        return Components(self.log_weight + log_factor, self.position)


def state_at(latent: Classes | LogNormalTime, position: Array | None) -> State:
    """The state of each component."""
    if isinstance(latent, Classes) or position is None:
        return State(bend=position)
    if latent.log_odds_never is None:
        return State(stored(jnp.exp(position)), position)
    susceptible = _is_susceptible(position)
    return State(stored(jnp.where(susceptible, jnp.exp(position), NEVER)), position, susceptible)


def classes(latent: Classes) -> Components:
    """``p_g = softmax_g(log odds)``."""
    return Components(latent.log_odds - log_sum_exp(latent.log_odds, COMPONENT), latent.bend)


def nodes(latent: LogNormalTime, rule: Rule, visits: Numbers, jump: Numbers | None) -> Components:
    """Nodes over the log time, closest together just before the last of the `visits`.

    For `Taylor` the nodes stand still, so it integrates the integrand's exact derivatives.
    """
    centre = value_of(latent.mean_log)
    sd = jnp.exp(value_of(latent.log_sd))
    n_nodes = round(NODES * 2.0**rule.refinement)
    reach = REACH + min(rule.refinement, 2)
    standard_visits = (jnp.log(jnp.maximum(visits, 1e-300)) - centre) / sd
    focus = 1.5 * jnp.tanh((standard_visits.max(0, keepdims=True) - 0.5) / 1.5)

    breaks = [standard_visits[:, 0]] if rule.has_kinks else []
    if jump is not None:
        breaks.append(((jnp.log(jump) - centre) / sd)[0])
    if breaks:
        edges, _ = _stretched(focus, n_nodes // 3, reach)
        standard, widths = _panels(jnp.vstack([edges[0], *breaks]).clip(-reach, reach))
    else:
        standard, widths = _stretched(focus, n_nodes, reach)

    is_open = widths > 0
    log_width = jnp.where(is_open, jnp.log(sd * jnp.where(is_open, widths, 1)), IMPOSSIBLE)
    log_time = _with_never(latent, centre + sd * standard)
    log_time, log_width = stored((log_time, _with_never(latent, log_width)))
    z = (log_time - latent.mean_log) * elementwise(jnp.exp, -latent.log_sd)
    log_density = elementwise(log_normal_density, z) - latent.log_sd
    return Components(_share_with_never(latent, log_density + log_width), log_time)


def gauss_hermite(latent: LogNormalTime) -> Components:
    """The 2006 paper's nodes, which move with the parameters."""
    standard, weights = quadrature.hermite(PAPER_NODES)
    return at_quantiles(latent, standard[None, :, None], np.log(weights)[None, :, None])


def at_quantiles(latent: LogNormalTime, standard: Numbers, log_weight: Numbers) -> Components:
    """Components at so many standard deviations from the mean."""
    sd = elementwise(jnp.exp, latent.log_sd)
    log_time = latent.mean_log + sd * _with_never(latent, standard)
    return Components(_share_with_never(latent, _with_never(latent, log_weight)), log_time)


def at_time(latent: LogNormalTime, log_time: Numbers) -> Components:
    """All the weight on one known time."""
    position = _with_never(latent, log_time)
    return susceptible_only(latent, Components(jnp.zeros_like(position), position))


def susceptible_only(latent: LogNormalTime, components: Components) -> Components:
    """The components, given that the time does come."""
    if latent.log_odds_never is None:
        return components
    return components.weighted(IMPOSSIBLE * (1 - _is_susceptible(components.log_weight)))


def _with_never(latent: LogNormalTime, values: Numbers) -> Array:
    """Make room for a last component, in which the time never comes, with any harmless values."""
    if latent.log_odds_never is None:
        return jnp.asarray(values)
    return jnp.concatenate([values, values[:, :1]], COMPONENT)


def _is_susceptible(by_component: Array) -> Array:
    n_components = value_of(by_component).shape[COMPONENT]
    return jnp.asarray(np.arange(n_components) < n_components - 1, float)[None, :, None]


def _share_with_never(latent: LogNormalTime, log_weight: Array) -> Array:
    """Give that last component its logistic probability, and the nodes the rest."""
    if latent.log_odds_never is None:
        return log_weight
    susceptible = _is_susceptible(log_weight)
    log_total = elementwise(jax.nn.softplus, latent.log_odds_never)
    return log_weight * susceptible + latent.log_odds_never * (1 - susceptible) - log_total


def _stretched(focus: Array, n_nodes: int, reach: float) -> tuple[Array, Array]:
    """A trapezoid rule on [-reach, reach], closest together at `focus`: ``[1, node, subject]``."""
    focus, low, high = stored((focus, jnp.arcsinh(-reach - focus), jnp.arcsinh(reach - focus)))
    growth = stored(jnp.exp(low + (high - low) * np.linspace(0, 1, n_nodes)[:, None]))
    standard = focus + (growth - 1 / growth) / 2
    widths = (growth + 1 / growth) / 2 * (high - low) / (n_nodes - 1)
    return standard, widths


def _panels(edges: Array) -> tuple[Array, Array]:
    """Gauss-Legendre between unsorted edges ``[edge, subject]``, as ``[1, node, subject]``."""
    edges = jnp.sort(edges, axis=0)
    lengths = jnp.diff(edges, axis=0)
    unit_nodes, unit_weights = quadrature.legendre(PANEL_NODES)
    standard = edges[:-1] + lengths * unit_nodes[:, None, None]
    widths = lengths * unit_weights[:, None, None]
    shape = (1, -1, edges.shape[-1])
    return standard.reshape(shape), widths.reshape(shape)
