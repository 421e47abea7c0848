"""The equations of the change point model. A component is a quadrature node over log tau."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.data.outcomes import ONSET
from jmjax.models import events
from jmjax.models.events import Intensity
from jmjax.models.mixture import Components, Mixture
from jmjax.numerics import quadrature
from jmjax.numerics.blocks import Tree
from jmjax.numerics.small import stacked, stored
from jmjax.numerics.special import log_normal_density, log_normal_tail
from jmjax.numerics.taylor import (
    COMPONENT,
    IMPOSSIBLE,
    Quantity,
    elementwise,
    exp,
    linear,
    log_sum_exp,
    through,
    value_of,
)
from jmjax.parameters import Arrays

NODES, REACH = 64, 6.5  # before any refinement; the reach is in standard deviations
PAPER_NODES = 50


class Equations(Mixture):
    """The half of the change point mixture that is evaluated."""

    def log_likelihood(self, c: Arrays, block: Tree) -> Quantity:
        """``log integral f(Y | tau) P(events | tau) dF(tau) - log S(entry)``."""
        paper = self.model.quadrature == "gauss-hermite"
        log_weight, log_tau = (
            self.paper_components(c, block) if paper else self.components(c, block)
        )

        def log_probability(paths: Tree) -> Quantity:
            return through(
                log_tau, lambda at: events.log_probability(self.intensities(c, block, at), paths)
            )

        joint = self.score_density(c, block, log_tau) + log_probability(block["events"])
        if self.model.hazards or self.model.cure:
            return events.conditional(log_weight, joint, log_probability(block["entry"]))
        mean = linear(c["onset/marginal"], block["onset/marginal"])
        entry = block["entry"]["legs"][ONSET]["stop"]
        at_entry = lognormal(mean, linear(c["onset/marginal_log_sd"])).cumulative(entry)
        return log_sum_exp(log_weight + joint, COMPONENT) + at_entry

    def trajectory(self, c: Arrays, block: Tree, at: Any) -> tuple[Quantity, Any]:
        """``sum_k Z_k beta_k b_k(t)``, and the b_k that have a random effect."""
        since = stored(jnp.maximum(block["time"] - stored(jnp.exp(at)), 0) * self.susceptible(at))
        return self.polynomial(c, block, [since**power for power in self.model.powers])

    def polynomial(self, c: Arrays, block: Tree, after: list[Any]) -> tuple[Quantity, Any]:
        """The same, given the terms after the change point."""
        mean = linear(c["line"], block["line"])
        for k, basis in enumerate(after, 2):
            mean = mean + linear(c[f"trajectory{k}"], block[f"trajectory{k}"] * basis)
        bases = jnp.broadcast_arrays(1.0, block["slope"], *after)
        return mean, stacked([bases[k] for k in self.model.random] or [0 * bases[0]])

    def intensities(self, c: Arrays, block: Tree, at: Any) -> dict[str, Intensity]:
        """Onset is log-normal given tau; the other hazards may take log tau as a covariate."""
        mean = linear(c["onset"], block["onset"]) + linear(c["eta"], at[None])
        onset, susceptible = lognormal(mean, linear(c["onset/log_sd"])), self.susceptible(at)
        latent = at[None]
        if self.model.cure:
            cumulative, log_rate = onset
            onset = Intensity(
                lambda time: cumulative(time) * susceptible,
                lambda time: log_rate(time) + IMPOSSIBLE * (1 - susceptible),
            )
            latent = stacked([at * susceptible, 1 - susceptible])
        others = {name: x.intensity(c, block, latent) for name, x in self.transitions.items()}
        return {ONSET: onset, **others}

    def components(self, c: Arrays, block: Tree) -> Components:
        """Nodes over ``log tau ~ N(Z alpha, sd^2)``, closest together before the last score.

        For `Taylor` the nodes stand still, so it integrates the integrand's exact derivatives.
        """
        mean, log_sd = (
            linear(c["changepoint"], block["changepoint"]),
            linear(c["changepoint/log_sd"]),
        )
        centre, sd = value_of(mean), jnp.exp(value_of(log_sd))
        count, reach = round(NODES * 2.0**self.refinement), REACH + min(self.refinement, 2)
        visits = (jnp.log(jnp.maximum(block["time"], 1e-300)) - centre) / sd
        focus = 1.5 * jnp.tanh((visits.max(0, keepdims=True) - 0.5) / 1.5)
        # Split at the broken stick's kinks, one at each visit, and at any jump in a prediction.
        breaks = [visits[:, 0]] * (self.model.degree == 1)
        breaks += [((jnp.log(block["jump"]) - centre) / sd)[0]] if "jump" in block else []
        if breaks:
            edges, _ = quadrature.stretched(focus, count // 3, reach)
            edges = jnp.vstack([edges[0], *breaks]).clip(-reach, reach)
            nodes, widths = quadrature.panels(edges, 4)
        else:
            nodes, widths = quadrature.stretched(focus, count, reach)
        log_width = jnp.where(
            widths > 0, jnp.log(sd * jnp.where(widths > 0, widths, 1)), IMPOSSIBLE
        )
        log_tau, log_width = stored(self.with_cured(centre + sd * nodes, log_width))
        log_density = elementwise(log_normal_density, (log_tau - mean) * exp(-log_sd)) - log_sd
        return Components(self.cure_weights(c, block, log_density + log_width), log_tau)

    def paper_components(self, c: Arrays, block: Tree) -> Components:
        """Gauss-Hermite nodes, which move with the parameters."""
        nodes, weights = (x[None, :, None] for x in quadrature.hermite(PAPER_NODES))
        return self._at_nodes(c, block, nodes, np.log(weights))

    def draw(self, c: Arrays, block: Tree, normal: jax.Array) -> Components:
        return self._at_nodes(c, block, normal, jnp.zeros_like(normal))

    def at_changepoint(self, log_tau: Any) -> Components:
        """All the weight on one known change point."""
        (log_tau,) = self.with_cured(log_tau)
        return Components(IMPOSSIBLE * (1 - self.susceptible(log_tau)) + 0 * log_tau, log_tau)

    def _at_nodes(self, c: Arrays, block: Tree, nodes: Any, log_weight: Any) -> Components:
        nodes, log_weight = self.with_cured(nodes, log_weight)
        sd = exp(linear(c["changepoint/log_sd"]))
        log_tau = linear(c["changepoint"], block["changepoint"]) + sd * nodes
        return Components(self.cure_weights(c, block, log_weight), log_tau)

    def with_cured(self, *arrays: Any) -> list[Any]:
        """Make room for one more component, the cured, with any harmless values."""
        extra = slice(1 if self.model.cure else 0)
        return [jnp.concatenate([x, x[:, extra]], COMPONENT) for x in arrays]

    def susceptible(self, at: Any) -> Any:
        """1 for the components that have a change point and an onset."""
        count = at.shape[COMPONENT]
        return (np.arange(count) < count - 1)[None, :, None] * 1.0 if self.model.cure else 1.0

    def cure_weights(self, c: Arrays, block: Tree, log_weight: Quantity) -> Quantity:
        """Give the cured their logistic probability, and the nodes the rest."""
        if not self.model.cure:
            return log_weight
        susceptible, log_odds = (
            self.susceptible(value_of(log_weight)),
            linear(c["cure"], block["cure"]),
        )
        log_total = elementwise(jax.nn.softplus, log_odds)
        return log_weight * susceptible + log_odds * (1 - susceptible) - log_total


def lognormal(mean: Quantity, log_sd: Quantity) -> Intensity:
    """The hazard of ``log T ~ N(mean, sd^2)``; its design is ``{"log": log t}``."""
    # Both functions share these steps. Each entry keeps its times alive, so no id is reused.
    seen: dict[int, tuple[Any, Quantity, Quantity]] = {}

    def standardised(time: Tree) -> tuple[Quantity, Quantity]:
        log_time = time["log"]
        if id(log_time) not in seen:
            z = (log_time - mean) * exp(-log_sd)
            seen[id(log_time)] = log_time, z, -elementwise(log_normal_tail, z)
        return seen[id(log_time)][1:]

    def log_rate(time: Tree) -> Quantity:
        z, cumulative = standardised(time)
        return elementwise(log_normal_density, z) - (log_sd + time["log"]) + cumulative

    return Intensity(lambda time: standardised(time)[1], log_rate)
