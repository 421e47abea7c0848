"""A measure's limits at any critical value, so that intervals, bands and p-values agree."""

from dataclasses import dataclass

from jmjax.metrics.intervals import Limits, difference_limits, probability_limits
from jmjax.metrics.small_samples import LeastWidth, recovered_limits


@dataclass(frozen=True)
class Uncertainty:
    """Of an AUC or a Brier score.

    Attributes
    ----------
    estimate, se
        The estimate and its standard error.
    is_thin
        Whether the sample has too few errors to trust `se`.
    least_width
        What gives limits that do not rest on `se`, where they are needed.
    """

    estimate: float
    se: float
    is_thin: bool = False
    least_width: LeastWidth | None = None

    def limits(self, critical: float) -> Limits:
        """The logit limits, widened to the least width if there is one."""
        usual = probability_limits(self.estimate, self.se, critical)
        if self.least_width is None:
            return usual
        return usual.widened_to(self.least_width.limits(self.estimate, critical))


@dataclass(frozen=True)
class PairedUncertainty:
    """Of the first measure minus the second.

    Attributes
    ----------
    first, second
        Each measure's own.
    se
        The standard error of their difference.
    is_thin
        Whether the sample has too few errors to trust it.
    """

    first: Uncertainty
    second: Uncertainty
    se: float
    is_thin: bool

    def limits(self, critical: float) -> Limits:
        """Symmetric limits, widened in a thin sample to those that follow from each measure's."""
        first = self.first
        second = self.second
        usual = difference_limits(first.estimate - second.estimate, self.se, critical)
        if not self.is_thin:
            return usual
        recovered = recovered_limits(
            first=first.estimate,
            first_limits=first.limits(critical),
            second=second.estimate,
            second_limits=second.limits(critical),
            correlation=self._correlation,
        )
        return usual.widened_to(recovered)

    @property
    def _correlation(self) -> float:
        """Between the two estimates; 0 where one of them, or their difference, has no spread."""
        first = self.first.se
        second = self.second.se
        if first == second == 0:
            return -1.0  # nothing is known, and this gives the widest limits
        if not first * second * self.se > 0:
            return 0.0
        return (first**2 + second**2 - self.se**2) / (2 * first * second)
