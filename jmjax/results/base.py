"""What a maximum likelihood fit and a posterior share."""

import html
import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass
from os import PathLike
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import DataError, ModelError
from jmjax.models.binding import check_cohort
from jmjax.models.mixture import Mixture
from jmjax.results.sample import Sample


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(ABC):
    """A model with estimates. `cohort` is the training data, and None once saved and loaded."""

    mixture: Mixture
    sample: Sample
    cohort: Cohort | None

    @property
    def model(self) -> Any:
        """The model's description."""
        return self.mixture.model

    @property
    def n_subjects(self) -> int:
        """The number of subjects."""
        return self.sample.n_subjects

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether the estimation passed its own checks."""

    @property
    @abstractmethod
    def params(self) -> pd.Series:
        """The estimates on the natural scale, by name."""

    @property
    @abstractmethod
    def problems(self) -> list[str]:
        """Reasons not to take the result at face value."""

    @property
    def notes(self) -> list[str]:
        """The problems, and whatever else a reader must know."""
        reason = self.why_scores_cannot_count
        unlinked = [f"Scores do not affect the risks, since {reason}."] if reason else []
        return self.problems + self._remarks() + unlinked

    @abstractmethod
    def _remarks(self) -> list[str]:
        """What a reader must know of the estimation, though it is no problem."""

    @abstractmethod
    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The table of estimates."""

    @abstractmethod
    def headline(self) -> list[str]:
        """How the estimation went."""

    def training_cohort(self, cohort: Cohort | None = None) -> Cohort:
        """The cohort given, or else the one that was fitted."""
        cohort = self.cohort if cohort is None else cohort
        if cohort is None:
            raise DataError("A loaded model holds no subjects' data. Pass the cohort as well.")
        check_cohort(cohort)
        return self.sample.weighted_alike(cohort)

    def own_cohort(self, cohort: Cohort | None = None) -> Cohort:
        """The same, where no other data will do."""
        if cohort is not None and not self.was_fitted_to(cohort):
            raise DataError(
                "This is not the cohort that the model was fitted to: its scores, events, "
                "covariates or weights differ."
            )
        return self.training_cohort(cohort)

    def was_fitted_to(self, cohort: Cohort) -> bool:
        """Whether a cohort has the scores, events, covariates and weights that were fitted."""
        return self.sample.is_of(self.mixture, self.training_cohort(cohort))

    @property
    def why_scores_cannot_count(self) -> str | None:
        """Why no score can change a risk, in a model of both where that is so."""
        if not (self.mixture.exits and self.model.links):
            return None
        return self.mixture.why_scores_cannot_count(getattr(self, "fixed", {}))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file that `jm.load` reads. It holds no subject's data or id."""
        from jmjax.saving import save

        save(self, path)

    def _opening(self) -> list[str]:
        return [self.model.title, *self.sample.describe(), *self.headline()]

    def __repr__(self) -> str:
        notes = [textwrap.fill(f"- {x}", 100, subsequent_indent="  ") for x in self.notes]
        table = formatted(self.summary()).to_string(index_names=False)
        return "\n".join([*self._opening(), "", table, *([""] if notes else []), *notes])

    def _repr_html_(self) -> str:
        title, *lines = map(html.escape, self._opening())
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        table = formatted(self.summary()).to_html(index_names=False)
        return f"<p><b>{title}</b><br>{'<br>'.join(lines)}</p><ul>{notes}</ul>{table}"


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """A table of numbers as text, to four significant figures."""

    def text(value: Any, column: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        if np.isnan(value):
            return ""
        if column == "p":
            return "<0.001" if value < 0.001 else f"{value:.3f}"
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"

    return pd.DataFrame({name: [text(x, name) for x in table[name]] for name in table}, table.index)


def normal_quantile(level: float) -> float:
    """The half-width, in standard errors, of an interval."""
    if not 0 < level < 1:
        raise ModelError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
    return NormalDist().inv_cdf((1 + level) / 2)
