"""What we need to know of a NumPyro distribution that is given as a prior."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jmjax.errors import ModelError

Distribution = Any  # NumPyro's, which is imported on first use
Priors = Mapping[str, Distribution]

SYMMETRIC = ("Normal", "StudentT", "Cauchy", "Laplace", "Logistic")


def checked(name: str, prior: Distribution) -> Distribution:
    """The prior, if it is one. A masked distribution is NumPyro's other way to write a flat one."""
    from numpyro import distributions

    if not isinstance(prior, distributions.Distribution) or prior.shape() or prior.is_discrete:
        raise ModelError(f"The prior of {name} must be one continuous NumPyro distribution.")
    if isinstance(prior, distributions.MaskedDistribution) and not prior._mask:
        return distributions.ImproperUniform(prior.support, (), ())
    return prior


def is_flat(prior: Distribution) -> bool:
    """Whether it is NumPyro's flat prior, which cannot be drawn from."""
    from numpyro.distributions import ImproperUniform

    return isinstance(prior, ImproperUniform)


def bounds(prior: Distribution) -> tuple[float, float]:
    """The ends of its support, which may be infinite."""
    support = getattr(prior.support, "base_constraint", prior.support)
    low = getattr(support, "lower_bound", -np.inf)
    high = getattr(support, "upper_bound", np.inf)
    return float(low), float(high)


def is_symmetric(prior: Distribution) -> bool:
    """Whether it is known to say the same of a value and of its negative."""
    if is_flat(prior) or type(prior).__name__ == "Uniform":
        low, high = bounds(prior)
        return low == -high
    return type(prior).__name__ in SYMMETRIC and float(prior.loc) == 0


def are_same(first: Distribution, second: Distribution) -> bool:
    """Whether two priors are of one family, with the same numbers."""
    if describe(first) != describe(second):
        return False
    return all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(second)))


def describe(prior: Distribution) -> str:
    """Its family and numbers, as in ``Normal(0, 0.5)``."""
    low, high = bounds(prior)
    if is_flat(prior):
        return f"ImproperUniform({low:.4g}, {high:.4g})"
    family = type(prior).__name__
    if family.endswith("TruncatedDistribution"):
        return f"{describe(prior.base_dist)} from {low:.4g} to {high:.4g}"
    arguments: list[Any] = [getattr(prior, name, []) for name in prior.arg_constraints]
    numbers = [f"{float(argument):.4g}" for argument in arguments if np.ndim(argument) == 0]
    return f"{family}({', '.join(numbers)})"
