"""What the accuracy measures return."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from jmjax.metrics.uncertainty import PairedUncertainty, Uncertainty
from jmjax.metrics.window import Window


@dataclass(frozen=True, eq=False)
class Measure:
    """An AUC or a Brier score.

    Attributes
    ----------
    metric : str
        ``"auc"`` or ``"brier"``.
    estimate, se, lower, upper : float
        The limits have confidence `level` and are symmetric on the logit scale, but wider where
        the sample has few errors. `se` is NaN for an estimate of exactly 0 or 1, and for an AUC
        from a single case or control.
    level : float
        The confidence of the limits.
    n_at_risk, n_cases, n_controls, n_censored : int
        All subjects, and their split. The censored are those lost before the horizon. Counts
        enter these numbers, and sampling weights do not.
    reason : str
        Why the figures are NaN; empty if they are not.
    influence : ndarray of shape (n,)
        Each subject's influence value, in the order given: ``se = sd(influence) / sqrt(n)``.
        It includes their sampling weight. With counts, it is that of one copy.
    """

    metric: str
    estimate: float
    se: float
    lower: float
    upper: float
    level: float
    n_at_risk: float
    n_cases: float
    n_controls: float
    n_censored: float
    reason: str
    influence: np.ndarray = field(repr=False)
    _window: Window = field(repr=False)
    _scored: np.ndarray = field(repr=False)
    _uncertainty: Uncertainty = field(repr=False)


@dataclass(frozen=True, eq=False)
class Difference:
    """One measure minus another on the same subjects.

    Attributes
    ----------
    metric, estimate, se, lower, upper, level, reason, influence
        As in `Measure`, but the usual limits are symmetric about the estimate.
    p : float
        The two-sided p-value for no difference.
    """

    metric: str
    estimate: float
    se: float
    lower: float
    upper: float
    level: float
    p: float
    reason: str
    influence: np.ndarray = field(repr=False)
    _uncertainty: PairedUncertainty = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Accuracy:
    """AUC and Brier score of several models over landmarks.

    Attributes
    ----------
    table : DataFrame
        model, landmark, horizon, metric, estimate, se, lower, upper, band_lower, band_upper,
        n_at_risk, n_cases, reason.
    differences : DataFrame
        model, reference, landmark, horizon, metric, estimate, se, lower, upper, band_lower,
        band_upper, p. Each model minus each one named before it; p is not adjusted.
    level : float
        The confidence of each interval, and of each band over all its landmarks at once.
    """

    table: pd.DataFrame
    differences: pd.DataFrame
    level: float

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{title}\n{table.to_string(index=False)}" for title, table in self._sections()
        )

    def _repr_html_(self) -> str:
        return "".join(
            f"<p><b>{title}</b></p>{table.to_html(index=False)}"
            for title, table in self._sections()
        )

    def _sections(self) -> list[tuple[str, pd.DataFrame]]:
        limits = f"with {100 * self.level:g}% intervals and simultaneous bands"
        titled = {"Accuracy": self.table, "Model minus reference": self.differences}
        return [
            (f"{title}, {limits}", _for_display(table))
            for title, table in titled.items()
            if len(table)
        ]


def _for_display(table: pd.DataFrame) -> pd.DataFrame:
    """Round the figures, and leave out the reasons if there are none."""
    figures = table.loc[:, "estimate":"band_upper"].columns
    shown = table.round(dict.fromkeys(figures, 4))
    if "p" in shown:
        return shown.assign(p=shown["p"].map("{:.2g}".format))
    return shown if (shown["reason"] != "").any() else shown.drop(columns="reason")
