"""What the user says of a change point model."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np

from jmjax.data.outcomes import ONSET
from jmjax.errors import ModelError, suggestion
from jmjax.hazards import Hazard
from jmjax.links import Identity, Link
from jmjax.models.description import FrozenMap, check_formulas, checked_hazards, settle
from jmjax.models.serial_correlation import check_serial


@dataclass(frozen=True)
class ChangePointModel:
    """Scores that bend at a random change point tau, on which the time of onset T depends::

        psi(Y_ij) = sum_k (Z_ki beta_k + u_ki) b_k(t_ij) + e_ij
        b_0 = 1,  b_1 = (t - origin) / unit,  b_k = max(t - tau_i, 0)^k for k = 2..degree
        log tau_i ~ N(Z_tau,i alpha, sd^2),  log T_i ~ N(Z_x,i gamma + eta log tau_i, sd^2)

    Parameters
    ----------
    marker
        The column of scores.
    degree
        Of the polynomial after the change point. 1 is the broken stick, ``b_2 = max(t - tau, 0)``.
    random
        The coefficients k that have a random effect. By default, all but the first slope.
    origin, unit
        The time at which the intercept holds, and the time over which the slope is given.
    trajectory
        Formula for the covariates of every coefficient, or formulas by coefficient.
    changepoint, onset
        Formulas for the covariates of the log change point and of the log time of onset.
    link
        A link from `jmjax.links`. By default it is `Ordinal` if the marker has at most 7 values or
        is an ordered categorical, `Censored` if an end holds 10% of its scores and at least 10,
        and otherwise the identity.
    hazards
        Hazards of the outcome's other transitions, such as ``"death"`` and
        ``"death_after_onset"``.
    cure
        Formula for the log odds of never having a change point or onset; ``"1"`` for a constant.
    quadrature
        ``"auto"`` is checked and refined at the optimum. ``"gauss-hermite"`` is the paper's
        50-node rule, which is off by some tenths of a log-likelihood unit.
    serial
        ``"brownian"`` or ``"autoregressive"``: serial correlation, for continuous links.
    """

    marker: str
    _: KW_ONLY
    degree: int = 3
    random: Sequence[int] | None = None
    origin: float = 0.0
    unit: float = 1.0
    trajectory: str | Mapping[int, str] = "1"
    changepoint: str = "1"
    onset: str = "1"
    link: Link | None = None
    hazards: Mapping[str, Hazard] | None = None
    cure: str | None = None
    quadrature: Literal["auto", "gauss-hermite"] = "auto"
    serial: Literal["brownian", "autoregressive"] | None = None

    falling: ClassVar[None] = None  # the process rises with its one marker

    def __post_init__(self) -> None:
        if not isinstance(self.marker, str):
            raise ModelError(f"marker must name one column, not {self.marker!r}.")
        if not isinstance(self.degree, int | np.integer) or not 1 <= self.degree <= 10:
            raise ModelError(f"degree must be a whole number from 1 to 10, not {self.degree!r}.")
        if not (np.isfinite(self.origin) and 0 < self.unit < np.inf):
            raise ModelError("origin must be finite, and unit above 0.")
        if self.quadrature not in (rules := ("auto", "gauss-hermite")):
            raise ModelError(
                f"quadrature={self.quadrature!r}? {suggestion(self.quadrature, rules)}"
            )
        if self.degree == 1 and self.quadrature != "auto":
            raise ModelError("The broken stick's standard errors need quadrature='auto'.")
        if not isinstance(self.link, Link | None):
            raise ModelError(f"link must be like jm.links.Beta(0, 15), not {self.link!r}.")
        check_serial(self.serial, self.links)

        every = range(2 + len(self.powers))
        random = (
            [k for k in every if k != 1] if self.random is None else np.ravel(self.random).tolist()
        )
        given = self.trajectory
        given = given if isinstance(given, Mapping) else dict.fromkeys(every, given)
        for name, chosen in (("random", random), ("trajectory", list(given))):
            if not set(chosen) <= set(every) or len(set(chosen)) < len(chosen):
                raise ModelError(
                    f"{name} must name distinct coefficients of {list(every)}: {chosen}."
                )
        check_formulas(changepoint=self.changepoint, onset=self.onset, cure=self.cure or "1")
        check_formulas(**{f"trajectory[{k}]": formula for k, formula in given.items()})

        hazards = checked_hazards(self.hazards)
        if ONSET in hazards:
            raise ModelError("Onset is log-normal in this model: give its covariates as onset=.")
        if any(hazard.by_class != "1" for hazard in hazards.values()):
            raise ModelError(
                "A change point model has no classes, so its hazards have no by_class."
            )
        settle(
            self,
            degree=int(self.degree),
            random=tuple(sorted(map(int, random))),
            trajectory=FrozenMap({k: given.get(k, "1") for k in every}),
            hazards=hazards,
        )

    @property
    def powers(self) -> tuple[int, ...]:
        """The powers of the time since the change point."""
        return tuple(range(2, self.degree + 1)) or (1,)

    @property
    def links(self) -> Mapping[str, Link]:
        """The link, by marker. Until a fit, a marker that has none has the identity."""
        return {self.marker: self.link or Identity()}

    @property
    def named_alone(self) -> list[str]:
        """The marker, if it was given no link."""
        return [self.marker] if self.link is None else []

    def with_links(self, links: Mapping[str, Link]) -> Self:
        """The model with this link written in.

        :meta private:
        """
        return replace(self, link=links[self.marker])

    @property
    def coefficient_formulas(self) -> Mapping[int, str]:
        """The formula of each coefficient of the trajectory."""
        assert isinstance(self.trajectory, Mapping)
        return self.trajectory

    @property
    def proportional_hazards(self) -> Mapping[str, Hazard]:
        """The proportional hazards, by transition."""
        return self.hazards or {}

    @property
    def transitions(self) -> tuple[str, ...]:
        """The transitions that it models."""
        return (ONSET, *self.proportional_hazards)

    @property
    def formulas(self) -> list[str]:
        """Every formula but the hazards'."""
        trajectory = self.coefficient_formulas.values()
        return [*trajectory, self.changepoint, self.onset, self.cure or "1"]

    @property
    def title(self) -> str:
        """The model in a few words."""
        shape = "a broken stick" if self.degree == 1 else f"degree {self.degree}"
        return f"Random change point model of {self.marker}, {shape}"
