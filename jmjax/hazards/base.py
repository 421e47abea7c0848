"""What a hazard must provide."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from jmjax.data.outcomes import Episodes
from jmjax.errors import ModelError, suggestion
from jmjax.numerics.blocks import Tree
from jmjax.numerics.taylor import Quantity
from jmjax.parameters import Arrays, Block, Constraint


@dataclass(frozen=True)
class Hazard(ABC):
    """``alpha(t) = alpha0(t) exp(X gamma)``.

    Parameters
    ----------
    covariates
        Formula for the effects that all classes share.
    classes
        Whether the classes' baselines are ``"specific"``, ``"proportional"`` or ``"common"``.
    by_class
        Formula for the effects that differ between classes.
    semi_markov
        For death after onset: count time from onset, and not on the cohort's time scale.
    changepoint
        In a change point model: take the log of the change point as a covariate.
    """

    covariates: str = "1"
    _: KW_ONLY
    classes: Literal["specific", "proportional", "common"] = "specific"
    by_class: str = "1"
    semi_markov: bool = False
    changepoint: bool = False

    constraint: ClassVar[Constraint]  # of the natural baseline parameters

    def __post_init__(self) -> None:
        choices = ("specific", "proportional", "common")
        if self.classes not in choices:
            raise ModelError(f"classes={self.classes!r}? {suggestion(self.classes, choices)}")
        if not isinstance(self.covariates, str) or not isinstance(self.by_class, str):
            raise ModelError(f"A hazard's covariates are a formula such as 'CEP + male': {self}.")

    @abstractmethod
    def learn(self, episodes: Episodes) -> Arrays:
        """The constants: knots, reference times and rough estimates."""

    def support(self, constants: Arrays) -> tuple[float, float]:
        """The times between which the baseline is defined."""
        return 0.0, np.inf

    def breaks(self, constants: Arrays) -> np.ndarray:
        """The times at which the baseline is not smooth."""
        return np.zeros(0)

    @abstractmethod
    def block(self, constants: Arrays) -> Block:
        """One baseline's parameters."""

    @abstractmethod
    def design(self, constants: Arrays, times: np.ndarray) -> Tree:
        """What `cumulative` and `log_rate` need of the times."""

    def coefficients(self, values: Any) -> Arrays:
        """What they need of the parameters ``[parameter, class]``."""
        return {"weights": values}

    @abstractmethod
    def cumulative(self, coefficients: Arrays, design: Tree) -> Quantity:
        """The integral of the baseline."""

    @abstractmethod
    def log_rate(self, coefficients: Arrays, design: Tree) -> Quantity:
        """The log of the baseline."""

    @abstractmethod
    def labels(self, constants: Arrays) -> list[str]:
        """The natural parameters' names."""

    @abstractmethod
    def natural(self, constants: Arrays, values: Any, log_factor: Any) -> Any:
        """The natural parameters of ``exp(log_factor)`` times the baseline."""

    @abstractmethod
    def working(self, constants: Arrays, natural: np.ndarray, log_factor: Any) -> np.ndarray:
        """The parameters of ``exp(log_factor)`` times the natural baseline."""
