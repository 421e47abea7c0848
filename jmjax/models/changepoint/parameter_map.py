"""The change point model's parameters on each scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine.contract import Convention, Parameters
from jmjax.models import random_effects, serial_correlation
from jmjax.models.changepoint.equations import Coefficients, log_sd_marginal
from jmjax.models.parameter_map import ModelMap
from jmjax.numerics.arrays import Numbers

SAME_ON_BOTH_SCALES = ("changepoint", "changepoint/sd", "onset", "onset/sd", "cure")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ChangePointMap(ModelMap):
    """`after` has the keys of the coefficients after the change point. Eta ends ``"onset"``."""

    whiten_random: np.ndarray
    after: tuple[str, ...] = field(metadata={"static": True})

    def parameters(self, arrays: Mapping[str, Array]) -> Parameters:
        eta = arrays["onset"][-1]
        sd_tau = arrays["changepoint/sd"][0]
        sd_onset = arrays["onset/sd"][0]
        own = Coefficients(
            line=arrays["line"],
            after=tuple(arrays[key] for key in self.after),
            alpha=arrays["changepoint"],
            log_sd_tau=jnp.log(sd_tau),
            gamma=arrays["onset"][:-1],
            eta=eta,
            log_sd_onset=jnp.log(sd_onset),
            cure=arrays.get("cure"),
            hazards=(),
            eta_alpha=eta * arrays["changepoint"],
            log_sd_marginal=log_sd_marginal(eta, sd_tau, sd_onset),
        )
        for_every_node = jax.tree.map(lambda leaf: leaf[..., None], own)
        hazards = tuple(transition.for_engine(arrays) for transition in self.transitions)
        return Parameters(
            own=for_every_node._replace(hazards=hazards),
            links=self.measurement.for_engine(arrays),
            variances=random_effects.variances(arrays["random"][:, :, None], arrays["noise"]),
            serial=serial_correlation.for_engine(arrays),
        )

    def convention(self, arrays: Mapping[str, Array]) -> Convention:
        return Convention(shift=arrays["line"][0] if self.measurement.rescaled else 0.0)

    def natural(self, arrays: Mapping[str, Array]) -> dict[str, Numbers]:
        convention = self.convention(arrays)
        natural = self._moved(arrays, convention) | self.measurement.natural(arrays, convention)
        for transition in self.transitions:
            natural |= transition.natural(arrays)
        natural["random"] = arrays["random"] @ arrays["random"].T
        return natural

    def working(self, natural: Mapping[str, np.ndarray]) -> dict[str, Numbers]:
        arrays, convention = self.measurement.working(natural)
        arrays |= self._moved(natural, convention)
        for transition in self.transitions:
            arrays |= transition.working(natural)
        covariance = natural["random"] / np.square(convention.unit)
        arrays["random"] = random_effects.factor_of(covariance, self.whiten_random)
        return arrays

    def _moved(self, arrays: Mapping[str, Numbers], convention: Convention) -> dict[str, Numbers]:
        """The regressions, with the trajectory's on another scale of the latent process."""
        shift, unit = convention
        moved = {key: arrays[key] for key in SAME_ON_BOTH_SCALES if key in arrays}
        moved["line"] = (arrays["line"] - np.eye(len(arrays["line"]))[0] * shift) / unit
        return moved | {key: arrays[key] / unit for key in self.after}
