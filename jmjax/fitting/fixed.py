"""Parameters held at given values on the natural scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax
import numpy as np

from jmjax.engine.compiling import compiled
from jmjax.errors import ModelError
from jmjax.models.mixture import Mixture
from jmjax.models.parameter_map import ModelMap
from jmjax.numerics.compiling import numerical
from jmjax.optimize.constraints import Constraints


@dataclass(frozen=True)
class _Fixed:
    """Some `rows` of the table of parameters, and the `values` that they are held at."""

    mixture: Mixture
    rows: np.ndarray
    values: np.ndarray

    def gaps(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        natural, jacobian, _ = self.mixture.describe(theta)
        return natural[self.rows] - self.values, jacobian[self.rows]

    @numerical
    def curvature(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray(_curvature(self.mixture.parameter_map, theta, self.rows, weights))


def constraints_for(mixture: Mixture, fixed: Mapping[str, float]) -> Constraints | None:
    """The constraints that hold some parameters, or None if there are none.

    Parameters
    ----------
    mixture
        The model.
    fixed
        Values by name, on the natural scale.

    Returns
    -------
    Constraints or None
        One constraint on theta for each value.
    """
    if not fixed:
        return None
    for name, value in fixed.items():
        if value == 0 and name.startswith("random.var"):
            raise ModelError(f"To hold {name} at 0, leave that effect out of random=.")
    rows = np.array([mixture.naming.names.index(name) for name in fixed])
    values = np.array(list(fixed.values()), float)
    held = _Fixed(mixture, rows, values)
    return Constraints(gaps=held.gaps, curvature=held.curvature)


@compiled
def _curvature(
    parameter_map: ModelMap, theta: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> jax.Array:
    return jax.hessian(lambda point: weights @ parameter_map.named(point)[rows])(theta)
