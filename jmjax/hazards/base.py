"""What a hazard must provide. To write one, see `Parametric`, which supplies most of it."""

import copy
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal, NamedTuple, Self, TypedDict

import jax
import numpy as np
from jax import Array

from jmjax.data.outcomes import Episodes
from jmjax.errors import ModelError, suggestion
from jmjax.numerics.arrays import Numbers, PyTree
from jmjax.parameters import Constraint, Segment
from jmjax.parts import Part


@jax.tree_util.register_static
@dataclass(frozen=True)
class Declared:
    """The names and ranges of a `Parametric` baseline's shapes, which compiled code can read."""

    constraints: tuple[tuple[str, Constraint], ...]


class BaselineFacts(TypedDict, total=False):
    """What a baseline learnt from the training events. Each kind has some of these.

    Attributes
    ----------
    centre, spread
        The event times' mean and standard deviation; for a Weibull, the mean of their logs.
    rough
        Rough estimates of the working parameters.
    knots
        With both ends.
    """

    centre: np.ndarray
    spread: np.ndarray
    rough: np.ndarray
    knots: np.ndarray
    declared: Declared


class Rates(NamedTuple):
    """A hazard at one time: its integral so far, and its log."""

    cumulative: Array
    log_rate: Array


@dataclass(frozen=True)
class Hazard(Part, ABC):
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

    starts_at_zero: ClassVar[bool] = True  # so that times must be positive

    def __post_init__(self) -> None:
        choices = ("specific", "proportional", "common")
        if self.classes not in choices:
            raise ModelError(f"classes={self.classes!r}? {suggestion(self.classes, choices)}")
        if not isinstance(self.covariates, str) or not isinstance(self.by_class, str):
            raise ModelError(f"A hazard's covariates are a formula such as 'CEP + male': {self}.")

    # From the data, in NumPy

    @abstractmethod
    def learn(self, episodes: Episodes) -> BaselineFacts:
        """The facts that it needs of the training events."""

    def support(self, facts: BaselineFacts) -> tuple[float, float]:
        """The times between which the baseline is defined."""
        return 0.0, np.inf

    def breaks(self, facts: BaselineFacts) -> np.ndarray:
        """The times at which the baseline is not smooth."""
        return np.zeros(0)

    @abstractmethod
    def features(self, facts: BaselineFacts, times: np.ndarray) -> PyTree:
        """What `baseline` needs of the times, ``[..., *times.shape]``."""

    def structure(self) -> Self:
        """The hazard without names, so that more models share compiled code."""
        return self.changed(covariates="1", by_class="1")

    def changed(self, **attributes: object) -> Self:
        """A copy with other attributes, whatever arguments a subclass takes.

        :meta private:
        """
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    # Its equation

    @abstractmethod
    def baseline(self, coefficients: PyTree, time: PyTree) -> Rates:
        """The baseline at one time, in plain `jax.numpy`."""

    # Its parameters. Their working values are one array, ``[parameter, class]``.

    @abstractmethod
    def segment(self, facts: BaselineFacts) -> Segment:
        """One baseline's working values, as a function of theta."""

    @abstractmethod
    def coefficients(self, facts: BaselineFacts, working: Array) -> PyTree:
        """What `baseline` needs of them: arrays ``[class]`` or ``[row, class]``."""

    @abstractmethod
    def labels(self, facts: BaselineFacts) -> dict[str, Constraint]:
        """The natural parameters' names and ranges."""

    @abstractmethod
    def natural(self, facts: BaselineFacts, working: Array, log_factor: Array) -> Array:
        """The natural parameters of ``exp(log_factor)`` times the baseline."""

    @abstractmethod
    def working(self, facts: BaselineFacts, natural: np.ndarray, log_factor: Numbers) -> np.ndarray:
        """The working values of ``exp(log_factor)`` times the natural baseline."""
