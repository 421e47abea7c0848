"""What we need to know of a NumPyro distribution that is given as a prior."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import jax
import numpy as np

from jmjax.errors import ModelError

if TYPE_CHECKING:
    from numpyro.distributions.constraints import Constraint

SYMMETRIC = ("Normal", "StudentT", "Cauchy", "Laplace", "Logistic")


class Distribution(Protocol):
    """What we use of a NumPyro distribution, since NumPyro is imported only on first use."""

    @property
    def arg_constraints(self) -> Mapping[str, object]:
        """Its arguments, by name."""

    @property
    def support(self) -> Callable[[jax.Array], jax.Array]:
        """Tells whether it allows a value."""

    def log_prob(self, value: jax.Array) -> jax.Array:
        """The log-density."""

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...]) -> jax.Array:
        """Draws."""


Priors: TypeAlias = Mapping[str, Distribution]


class Bounds(NamedTuple):
    """The ends of a support, which may be infinite."""

    low: float
    high: float


def checked(name: str, prior: object) -> Distribution:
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


def bounds(prior: Distribution) -> Bounds:
    """The ends of its support."""
    support = getattr(prior.support, "base_constraint", prior.support)
    low = getattr(support, "lower_bound", -np.inf)
    high = getattr(support, "upper_bound", np.inf)
    return Bounds(float(low), float(high))


def support_between(low: float, high: float) -> "Constraint":
    """NumPyro's support with these ends, which may be infinite."""
    from numpyro.distributions import constraints

    if np.isinf(low):
        return constraints.real if np.isinf(high) else constraints.less_than(high)
    return constraints.greater_than(low) if np.isinf(high) else constraints.interval(low, high)


def is_symmetric(prior: Distribution) -> bool:
    """Whether it is known to say the same of a value and of its negative."""
    family = type(prior).__name__
    if is_flat(prior) or family == "Uniform":
        ends = bounds(prior)
        return ends.low == -ends.high
    return family in SYMMETRIC and float(getattr(prior, "loc", np.nan)) == 0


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
    if family.endswith("TruncatedDistribution") and hasattr(prior, "base_dist"):
        return f"{describe(prior.base_dist)} from {low:.4g} to {high:.4g}"
    arguments = [np.asarray(getattr(prior, name, [])) for name in prior.arg_constraints]
    numbers = [f"{float(argument):.4g}" for argument in arguments if argument.ndim == 0]
    return f"{family}({', '.join(numbers)})"
