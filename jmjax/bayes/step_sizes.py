"""A chain's step size, tuned by NumPyro's dual averaging (Hoffman and Gelman, 2014)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

NOT_TUNING = 0.0  # in place of an acceptance rate, so that one compiled function serves throughout

# NumPyro's gamma. Its own 0.05 suits a start that knows nothing of the posterior. From ours it
# swings so widely that the average step is too short, and chains accept 0.91 when asked for 0.85.
DAMPING = 0.2


class _Averaging(NamedTuple):
    """The state of NumPyro's `dual_averaging`, which is a plain tuple there."""

    log_step: jax.Array
    average_log_step: jax.Array
    average_shortfall: jax.Array
    n_draws: jax.Array
    first_log_step: jax.Array


class Tuning(NamedTuple):
    """The acceptance rate that is aimed at, and what the draws so far say of the step size."""

    target_accept: float
    averaging: _Averaging

    @classmethod
    def starting_at(cls, step_size: float | jax.Array, target_accept: float) -> "Tuning":
        """Before any draw."""
        from numpyro.infer.hmc_util import dual_averaging

        start, _ = dual_averaging(gamma=DAMPING)
        return cls(np.float64(target_accept), _Averaging(*start(np.log(step_size))))

    def after(self, acceptance_rate: jax.Array) -> "Tuning":
        """After one more draw. It can be traced."""
        from numpyro.infer.hmc_util import dual_averaging

        _, update = dual_averaging(gamma=DAMPING)
        updated = update(self.target_accept - acceptance_rate, self.averaging)
        return self._replace(averaging=_Averaging(*updated))

    @property
    def is_on(self) -> bool:
        """Whether the step size is to change at all."""
        return self.target_accept != NOT_TUNING

    @property
    def next_step(self) -> jax.Array:
        """The step size to try next."""
        return jnp.exp(self.averaging.log_step)

    @property
    def average_step(self) -> float:
        """The step size to keep, which is steadier."""
        return np.exp(np.float64(self.averaging.average_log_step))
