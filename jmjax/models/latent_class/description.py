"""What the user says of a latent class model."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, Self, cast

import numpy as np

from jmjax.errors import ModelError, suggestion
from jmjax.hazards import Hazard
from jmjax.limits import check_limit
from jmjax.links import Identity, Linear, Link
from jmjax.models.description import FrozenMap, check_formulas, checked_hazards, settle
from jmjax.models.measurement_map import anchor_of, has_own_scale
from jmjax.models.serial_correlation import check_serial


@dataclass(frozen=True)
class Knot:
    """A smoothed bend in each class's trajectory, at a time to be estimated.

    With ``u = (t - knot) / unit`` and ``v = sqrt(u^2 + smoothing^2)``, the mean gains
    class-specific terms in u and v. With `random`, the slopes before and after the knot,
    ``(u - v) / 2`` and ``(u + v) / 2``, gain random effects.

    Parameters
    ----------
    unit
        The time over which the slopes are given.
    smoothing
        The half-width of the bend, in that unit.
    random
        Whether the two slopes have random effects.
    """

    unit: float = 10.0
    smoothing: float = 0.1
    random: bool = True

    def __post_init__(self) -> None:
        if not (self.unit > 0 and self.smoothing > 0):
            raise ModelError(f"A knot's unit and smoothing must be above 0: {self}.")


@dataclass(frozen=True)
class LatentClassModel:
    """Classes, each with its own trajectory of a latent process and its own hazards::

        p_ig            = softmax_g(X_p,i zeta_g)
        Lambda_i(t | g) = X(t) beta_g + Z(t) u_i,   u_i ~ N(0, w_g^2 B)
        psi_k(Y_ijk)    = Lambda_i(t_ijk) + X_c,i c_k + a_ik + e_ijk
        alpha(t | g)    = alpha0_g(t) exp(X_e,i gamma_g)

    Classes are numbered from the highest mean trajectory to the lowest, and the last is the
    reference. If their trajectories are the same, they go from the lowest hazard to the highest.

    Parameters
    ----------
    markers
        One column, a list of columns, links by column, or None. A marker with no link gets
        `Ordinal` if it has at most 7 values or is an ordered categorical, and `Censored` if an end
        holds 10% of its scores and at least 10. Otherwise it has the identity link, or a linear
        one if there are several markers.
    classes
        The number of classes.
    by_class, common
        Formulas for the fixed effects that differ between classes, and that do not. With ``0 +``
        in `by_class`, the classes share the intercept.
    random
        Formula for the random effects; ``"0"`` for none.
    covariance
        Of the random effects: ``"full"`` or ``"diagonal"``.
    class_variance
        Scale that covariance by class.
    contrasts
        With several markers, a formula for effects that differ between them and sum to 0.
    marker_intercepts
        With several markers, give each a random intercept of its own.
    membership
        Formula for the covariates of class membership.
    hazards
        A hazard for each of the outcome's transitions, or None to model the scores alone.
    knot
        A `Knot`, to estimate where each class's trajectory bends.
    serial
        ``"brownian"`` or ``"autoregressive"``: serial correlation, for continuous links.
    falling
        With several markers, those that fall as the latent process rises. By default they are
        learnt. The process rises with the first marker, or with those that have the identity link.
    """

    markers: str | Sequence[str] | Mapping[str, Link | None] | None = None
    _: KW_ONLY
    classes: int = 1
    by_class: str = "1"
    common: str = "1"
    random: str = "1"
    covariance: Literal["full", "diagonal"] = "full"
    class_variance: bool = False
    contrasts: str = "1"
    marker_intercepts: bool = True
    membership: str = "1"
    hazards: Mapping[str, Hazard] | None = None
    knot: Knot | None = None
    serial: Literal["brownian", "autoregressive"] | None = None
    falling: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.classes, int | np.integer) or self.classes < 1:
            raise ModelError(f"classes must be a whole number, 1 or more, not {self.classes!r}.")
        check_limit("classes", self.classes, "Cohorts rarely support more than 6.")
        if self.covariance not in (kinds := ("full", "diagonal")):
            raise ModelError(
                f"covariance={self.covariance!r}? {suggestion(self.covariance, kinds)}"
            )
        if not isinstance(self.knot, Knot | None):
            raise ModelError(f"knot must be like jm.Knot(), not {self.knot!r}.")
        random = "0" if self.random is None else self.random
        formulas = {"by_class": self.by_class, "common": self.common, "contrasts": self.contrasts}
        check_formulas(**formulas, random=random, membership=self.membership)
        settle(self, markers=_checked_markers(self.markers))
        links, hazards = self.links, checked_hazards(self.hazards)
        check_serial(self.serial, links)
        if self.falling is not None:
            settle(self, falling=_checked_falling(self.falling, links))
        if not links and not hazards:
            raise ModelError("The model needs markers, hazards, or both.")
        if not links and (set(formulas.values()) != {"1"} or self.knot or self.class_variance):
            raise ModelError("by_class, common, contrasts, class_variance and knot need a marker.")
        if len(links) == 1 and self.contrasts != "1":
            raise ModelError("contrasts are differences between markers, and there is only one.")
        if any(hazard.changepoint for hazard in hazards.values()):
            raise ModelError("Only a change point model's hazards can take changepoint=True.")
        settle(self, hazards=hazards, random=random, classes=int(self.classes))

    @property
    def links(self) -> Mapping[str, Link]:
        """The links, by marker. Until a fit, one that is named alone has the continuous one."""
        continuous = Identity() if len(self._given) == 1 else Linear()
        return FrozenMap({name: link or continuous for name, link in self._given.items()})

    @property
    def named_alone(self) -> list[str]:
        """The markers that were given no link."""
        return [name for name, link in self._given.items() if link is None]

    @property
    def _given(self) -> Mapping[str, Link | None]:
        assert isinstance(self.markers, Mapping)
        return self.markers

    def with_links(self, links: Mapping[str, Link]) -> Self:
        """The model with these links written in.

        :meta private:
        """
        return replace(self, markers=links)

    @property
    def own_intercepts(self) -> list[str]:
        """The markers that have a random intercept of their own."""
        return list(self.links) if self.marker_intercepts and len(self.links) > 1 else []

    @property
    def proportional_hazards(self) -> Mapping[str, Hazard]:
        """The proportional hazards, by transition, which here are all of them."""
        return self.hazards or {}

    @property
    def transitions(self) -> tuple[str, ...]:
        """The transitions that it models."""
        return tuple(self.proportional_hazards)

    @property
    def formulas(self) -> list[str]:
        """Every formula but the hazards'."""
        return [self.by_class, self.common, self.random, self.contrasts, self.membership]

    @property
    def title(self) -> str:
        """The model in a few words."""
        subject = ", ".join([*self.links, *(self.hazards or ())]).replace("_after_", " after ")
        return f"Latent class model of {subject}, {self.classes} class{'es' * (self.classes > 1)}"


def _checked_markers(markers: object) -> FrozenMap[str, Link | None]:
    if isinstance(markers, str):
        markers = [markers]
    is_list = markers is None or isinstance(markers, list | tuple)
    given = dict.fromkeys(cast(Sequence, markers or ())) if is_list else markers
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and isinstance(link, Link | None) for name, link in given.items()
    ):
        raise ModelError(
            f"markers must be like 'IST' or {{'IST': jm.links.Linear()}}: {markers!r}."
        )
    return FrozenMap(given)


def _checked_falling(falling: object, links: Mapping[str, Link]) -> tuple[str, ...]:
    names = [falling] if isinstance(falling, str) else falling
    if not isinstance(names, list | tuple):
        raise ModelError(f"falling must list markers, as in ['CESD']; got {falling!r}.")
    for name in names:
        if not isinstance(name, str) or name not in links:
            raise ModelError(f"falling names no marker: {name!r}. {suggestion(str(name), links)}")
        if list(links).index(name) == anchor_of(list(links.values())) or not has_own_scale(
            links[name]
        ):
            raise ModelError(
                f"The latent process rises with {name}, which is the first marker or has the "
                "identity link. Put another marker first, or give this one jm.links.Linear()."
            )
    return tuple(name for name in links if name in names)
