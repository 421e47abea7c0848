"""The equations of the latent class model. A component is a class."""

from typing import Any

import jax.numpy as jnp

from jmjax.models import events
from jmjax.models.events import Intensity
from jmjax.models.mixture import Components, Mixture
from jmjax.numerics.blocks import Tree
from jmjax.numerics.small import stacked
from jmjax.numerics.taylor import COMPONENT, Quantity, linear, log_sum_exp
from jmjax.parameters import Arrays


class Equations(Mixture):
    """The half of the latent class mixture that is evaluated."""

    def log_likelihood(self, c: Arrays, block: Tree) -> Quantity:
        """``log sum_g p_g f(Y | g) P(events | g) - log sum_g p_g S_g(entry)``."""
        log_weight, knot = self.components(c, block)
        joint = self.score_density(c, block, knot)
        if not self.model.hazards:
            return log_sum_exp(log_weight + joint, COMPONENT)
        intensities = self.intensities(c, block, knot)
        joint = joint + events.log_probability(intensities, block["events"])
        return events.conditional(
            log_weight, joint, events.log_probability(intensities, block["entry"])
        )

    def components(self, c: Arrays, block: Tree) -> Components:
        """``p_g = softmax_g(X zeta_g)``."""
        log_odds = linear(c["membership"], block["membership"])
        knot = linear(c["knot"]) if self.model.knot else None
        return Components(log_odds - log_sum_exp(log_odds, COMPONENT), knot)

    def trajectory(self, c: Arrays, block: Tree, at: Any) -> tuple[Quantity, Any]:
        """``X beta_g`` with the contrasts, and Z with each marker's own intercept."""
        mean, random = linear(c["mean"], block["mean"]), list(block["random"])
        if knot := self.model.knot:
            u = (block["time"] - at) / knot.unit
            v = jnp.sqrt(u**2 + knot.smoothing**2)
            mean = mean + linear(c["knot/slopes"], stacked([u, v]))
            random += [(u - v) / 2, (u + v) / 2] if knot.random else []
        random += list(block["markers"]) if self.model.own_intercepts else []
        return mean, stacked(random or [0 * block["markers"][0]])

    def intensities(self, c: Arrays, block: Tree, at: Any) -> dict[str, Intensity]:
        """``alpha0_g(t) exp(X gamma_g)``."""
        return {name: x.intensity(c, block) for name, x in self.transitions.items()}
