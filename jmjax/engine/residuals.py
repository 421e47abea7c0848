"""What the residuals of a block's scores need, averaged over the state given all its data."""

import jax.numpy as jnp
from jax import Array

from jmjax.engine import gaussian, serial
from jmjax.engine.integration import Engine


def residual_parts(engine: Engine) -> Array:
    """``[part, visit, subject]``, on the latent process.

    The first two parts are in standard deviations of the error: the error, and that with the
    random effects and any serial correlation left in. For a score that has edges, three more are
    the probabilities of a score below, at and above it, given the subject's other data.
    """
    scores, components = engine.scores, engine.given_data()
    process_at = engine.process_of(components.position)
    exact = scores.exact(process_at)
    scale = gaussian.noise_power(scores.variances, exact.markers, -0.5)
    if scores.serial is None:
        effects = scores.random_effects(process_at).mean
        errors = exact.residuals - (exact.random * effects[:, None]).sum(0)
    else:
        errors = serial.errors(scores.serial, exact).mean
    errors, marginal = jnp.broadcast_arrays(errors * scale, exact.residuals * scale)
    if scores.visits.lower is None:
        return components.mean(jnp.stack([errors, marginal]))[:, :, 0]

    left_out = scores.integral(process_at, in_place=True).left_out()
    marginal = marginal + left_out.latent * scores.visits.is_interval
    # Without a score, each component is less likely by the probability that it gave that score.
    without = components.weighted(-left_out.log_inside)
    chances = jnp.stack([left_out.below, jnp.exp(left_out.log_inside), left_out.above])
    both = components.mean(jnp.stack(jnp.broadcast_arrays(errors, marginal)))
    return jnp.concatenate([both, without.mean(chances)])[:, :, 0]
