"""What a posterior holds, in memory and in a file: its draws, and where its chains stopped."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jmjax.bayes.chains import Chain
from jmjax.bayes.distributions import Priors
from jmjax.bayes.named import natural_draws
from jmjax.bayes.positions import Kind
from jmjax.bayes.saved import LoadedDraws, MayBeLoaded
from jmjax.numerics.compiling import numerical
from jmjax.results.base import Result
from jmjax.results.saving.draws import SavedDraws, scale_marks
from jmjax.results.saving.encoding import Fields
from jmjax.results.saving.natural import CurrentScale

SAVED_AS_THEY_ARE = (
    "sample",
    "statistics",
    "diagnostics",
    "priors",
    "prior_scale",
    "start_modes",
    "quadrature_error",
    "classes_in_fit",
    "n_switched",
)


class _Shape(NamedTuple):
    chains: int
    draws: int
    parameters: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sampled(Result):
    """The fields of a `Posterior`, which describes them. This is all that the sampler needs."""

    theta_draws: MayBeLoaded[np.ndarray] = MayBeLoaded()  # noqa: RUF009
    unstretched_draws: MayBeLoaded[np.ndarray | None] = MayBeLoaded()  # noqa: RUF009
    statistics: dict[str, np.ndarray]
    diagnostics: pd.DataFrame
    priors: pd.DataFrame
    prior_scale: float
    start_modes: tuple[int, ...]
    quadrature_error: float
    classes_in_fit: tuple[int, ...] = ()
    n_switched: int = 0
    distributions: Priors | None = None  # the user's priors, never saved

    # The sampler's state, which has a meaning only on the internal scale that it ran on.
    chains: tuple[Chain, ...]
    reference: np.ndarray  # the theta whose class labels the draws follow
    peaks: np.ndarray | None = None  # ``[mode, theta]``, around which the chains started
    position_kinds: dict[str, Kind] = field(default_factory=dict)  # see `positions`
    scale_marks: np.ndarray | None = None  # of that scale, once the run has been in a file

    @property
    def _held(self) -> np.ndarray | LoadedDraws:
        """`theta_draws`, without turning loaded ones into an array."""
        return vars(self)["theta_draws"]

    @property
    def _is_stretched(self) -> bool:
        return vars(self)["unstretched_draws"] is not None

    @property
    def _shape(self) -> _Shape:
        return _Shape(*self._held.shape)

    @property
    def _n_draws(self) -> int:
        return self._shape.chains * self._shape.draws

    @functools.cached_property
    @numerical
    def _natural(self) -> np.ndarray:
        if isinstance(self._held, LoadedDraws):
            return self._held.natural
        return natural_draws(self.mixture, self._held)

    @property
    def chain_draws(self) -> np.ndarray:
        """The draws of theta that the chains made, before any stretching."""
        unstretched = self.unstretched_draws
        return self.theta_draws if unstretched is None else unstretched

    def thinned(self, most: int) -> np.ndarray:
        """Evenly spaced draws from all the chains.

        Parameters
        ----------
        most
            How many, if there are so many.

        Returns
        -------
        numpy.ndarray
            ``[draw, theta]``, on the internal scale.
        """
        places = np.linspace(0, self._n_draws - 1, min(most, self._n_draws)).astype(int)
        if isinstance(self._held, LoadedDraws):
            return self._held.thetas(places)
        return self._held.reshape(self._n_draws, -1)[places]

    def _saved(self, scale: CurrentScale) -> Mapping[str, object]:
        content = {name: getattr(self, name) for name in SAVED_AS_THEY_ARE}
        content["draws"] = SavedDraws.of(scale, self.theta_draws, self._natural)
        content["unstretched_draws"] = None
        if self._is_stretched:
            values = natural_draws(self.mixture, self.chain_draws)
            content["unstretched_draws"] = SavedDraws.of(scale, self.chain_draws, values)
        content["sampler"] = {
            "chains": [chain._asdict() for chain in self.chains],
            "reference": self.reference,
            "peaks": self.peaks,
            "position_kinds": self.position_kinds,
            "scale_marks": scale_marks(scale) if self.scale_marks is None else self.scale_marks,
        }
        return content

    @classmethod
    def _restored(cls, scale: CurrentScale, content: Fields) -> Self:
        fields = {name: content[name] for name in SAVED_AS_THEY_ARE}
        for table in ("priors", "diagnostics"):
            fields[table] = fields[table].iloc[scale.own_order]
        if content["unstretched_draws"] is not None:
            fields["unstretched_draws"] = LoadedDraws(content["unstretched_draws"], scale)
        sampler = content["sampler"]
        return cls(
            mixture=scale.mixture,
            cohort=None,
            theta_draws=LoadedDraws(content["draws"], scale),
            chains=tuple(Chain(**chain) for chain in sampler["chains"]),
            reference=sampler["reference"],
            peaks=sampler["peaks"],
            position_kinds=sampler["position_kinds"],
            scale_marks=sampler["scale_marks"][:, scale.own_order],
            **fields,
        )
