"""The latent class model's parameters on each scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine.contract import Convention, Parameters
from jmjax.models import random_effects, serial_correlation
from jmjax.models.latent_class.equations import Coefficients
from jmjax.models.parameter_map import ModelMap
from jmjax.numerics.arrays import Numbers


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LatentClassMap(ModelMap):
    """The first row of ``"mean"`` is always the intercept.

    Attributes
    ----------
    closed
        What the search takes off each class's log odds, to fit fewer classes.
    unit_is_random
        Whether the random intercept, and not an error, has variance 1 on the natural scale.
    """

    closed: np.ndarray
    whiten_random: np.ndarray | None
    is_diagonal: bool = field(metadata={"static": True})
    has_class_variance: bool = field(metadata={"static": True})
    unit_is_random: bool = field(metadata={"static": True})

    def parameters(self, arrays: Mapping[str, Array]) -> Parameters:
        own = Coefficients(
            zeta=arrays["membership"] - np.eye(len(arrays["membership"]))[:, :1] * self.closed,
            hazards=tuple(transition.for_engine(arrays) for transition in self.transitions),
            beta=arrays.get("mean"),
            knot=arrays["knot"][0] if "knot" in arrays else None,
            knot_slopes=arrays.get("knot/slopes"),
        )
        if not self.measurement.links:
            return Parameters(own)
        variances = random_effects.variances(self._factor(arrays), arrays["noise"])
        links = self.measurement.for_engine(arrays)
        return Parameters(own, links, variances, serial_correlation.for_engine(arrays))

    def convention(self, arrays: Mapping[str, Array]) -> Convention:
        if not (self.measurement.links and self.measurement.rescaled):
            return Convention()
        unit = jnp.sqrt((arrays["random"][0] ** 2).sum()) if self.unit_is_random else 1.0
        return Convention(shift=arrays["mean"][0, 0], unit=unit)

    def natural(self, arrays: Mapping[str, Array]) -> dict[str, Numbers]:
        natural: dict[str, Numbers] = {"membership": arrays["membership"]}
        for transition in self.transitions:
            natural |= transition.natural(arrays)
        if self.measurement.links:
            convention = self.convention(arrays)
            natural |= self._moved(arrays, convention)
            natural |= self.measurement.natural(arrays, convention)
            natural["random"] = arrays["random"] @ arrays["random"].T / convention.unit**2
        return natural

    def working(self, natural: Mapping[str, np.ndarray]) -> dict[str, Numbers]:
        """The inverse of `natural`, whichever class is the reference."""
        log_odds = natural["membership"]
        arrays: dict[str, Numbers] = {"membership": log_odds - log_odds[:, -1:]}
        for transition in self.transitions:
            arrays |= transition.working(natural)
        if self.whiten_random is not None:
            of_markers, convention = self.measurement.working(natural)
            arrays |= of_markers | self._moved(natural, convention)
            covariance = natural["random"] * (natural["random/scale"][-1] / convention.unit) ** 2
            factor = random_effects.factor_of(covariance, self.whiten_random, self.is_diagonal)
            arrays["random"] = factor
        return arrays

    def _factor(self, arrays: Mapping[str, Array]) -> Array:
        """Of the covariance of the shared effects and then the markers' own, ``[q, q, class]``."""
        scales = arrays["random/scale"] if self.has_class_variance else np.ones(1)
        n_shared, n_own = len(arrays["random"]), len(arrays["marker_sd"])
        shared = jnp.pad(arrays["random"], (0, n_own))[:, :, None] * scales
        own = jnp.diag(jnp.pad(arrays["marker_sd"], (n_shared, 0)))[:, :, None]
        return shared + own

    def _moved(self, arrays: Mapping[str, Numbers], convention: Convention) -> dict[str, Numbers]:
        """The trajectories, on another scale of the latent process."""
        shift, unit = convention
        moved: dict[str, Numbers] = {
            "mean": (arrays["mean"] - np.eye(len(arrays["mean"]))[:, :1] * shift) / unit,
            "marker_sd": cast(Array, abs(arrays["marker_sd"])) / unit,
            "random/scale": arrays["random/scale"] / arrays["random/scale"][-1],
        }
        if "knot" in arrays:
            moved["knot"] = arrays["knot"]
            moved["knot/slopes"] = arrays["knot/slopes"] / unit
        return moved
