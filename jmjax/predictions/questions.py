"""A question about events, put for covariate profiles at some times."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.data.outcomes import DEATH_AFTER_ONSET, common_entry
from jmjax.engine.integration import Ratio
from jmjax.engine.quantities import Quantity
from jmjax.errors import ModelError
from jmjax.models.mixture import Mixture
from jmjax.models.rows import profile_rows
from jmjax.predictions import extrapolation, inputs
from jmjax.predictions.evaluation import Estimates, evaluate, tidy
from jmjax.predictions.histories import EACH_CLASS, MARGINAL, Histories
from jmjax.predictions.intervals import PROBABILITY, Bounds, mixture_of
from jmjax.predictions.profiles import ProfileRows, Profiles
from jmjax.results.base import Result
from jmjax.results.seen import HEALTHY, ILL, Seen

EITHER = "either"
Asked = Callable[[Histories, np.ndarray, np.ndarray], Ratio]  # from the start and the time


class Question:
    """Profiles at some times, for someone in a state at a start.

    `follows` is the state that the quantity follows subjects in: healthy, ill, or either. A
    hazard, which has no start, names its transition in `rate_of`.
    """

    def __init__(
        self,
        fit: Result,
        profiles: Profiles,
        times: ArrayLike | None,
        start: float | None = None,
        *,
        by_class: bool,
        options: Mapping[str, object],
        follows: str = HEALTHY,
        rate_of: str | None = None,
    ) -> None:
        mixture = mixture_of(fit)
        self._fit = fit
        self._options = options
        self._is_rate = rate_of is not None
        self._follows = ILL if rate_of == DEATH_AFTER_ONSET else follows
        self._classes = inputs.class_numbers(mixture, by_class)
        used = _covariates_used(mixture, by_class, self._follows, rate_of)
        self.profiles = ProfileRows(fit, profiles, used, time=times)
        self.time = self.profiles["time"]
        if start is None:
            earliest = common_entry(mixture.columns.outcome) or min(0.0, fit.sample.time_range[0])
            self.start = np.minimum(mixture.entry_times(np.array([earliest])), self.time)
        else:
            self.start = np.full(len(self.time), inputs.one_time(start, "start"))
        if (self.time < self.start).any():
            raise ModelError(f"The times must not be before the start; got {self.time.min():g}.")
        if mixture.on_log_scale and self.start.min() < 0:
            raise ModelError(f"The model's time scale starts at 0; got {self.start.min():g}.")

    def table(self, name: str, asked: Asked, bounds: Bounds = PROBABILITY) -> pd.DataFrame:
        """The answer, in the column `name`."""
        estimates = self.estimates(EACH_CLASS if self._classes else MARGINAL, asked, bounds)
        table = tidy(self.profiles.table, name, estimates, **self._classes)
        return table.assign(extrapolated=self.extrapolated())

    def estimates(self, quantity: Quantity, asked: Asked, bounds: Bounds) -> Estimates:
        """One of the quantities of `histories`."""
        histories = Histories(self._fit, longest=(self.time - self.start).max())
        rows = profile_rows(self._fit.mixture, self.profiles.source, focus=self.time)
        rows = rows.having(asked=asked(histories, self.start, self.time))
        return evaluate(self._fit, quantity, rows, self._options, bounds)

    def extrapolated(self) -> np.ndarray:
        """The marks for each row, or for each row and class."""
        times = [self.time] if self._is_rate else [self.start, self.time]
        state = ILL if self._follows == ILL else HEALTHY
        source = self.profiles.source

        def unseen(seen: Seen) -> np.ndarray:
            beyond = extrapolation.unseen_follow_up(seen, *times, state=state)
            return beyond | extrapolation.unseen_covariates(seen, source, self.profiles.used)

        return extrapolation.by_profile(self._fit, unseen, by_class=bool(self._classes))


def _covariates_used(
    mixture: Mixture, by_class: bool, follows: str, rate_of: str | None
) -> set[str]:
    """The covariates that a quantity depends on."""
    # Over several components, who is still at risk depends on every way to leave health.
    is_mixed = (mixture.n_classes > 1 or mixture.has_changepoint) and not by_class
    averages_onsets = rate_of == DEATH_AFTER_ONSET and mixture.semi_markov
    stands_alone = not (is_mixed or averages_onsets)
    if stands_alone and rate_of is not None:
        transitions = [rate_of]
    elif stands_alone and follows == ILL:
        transitions = [DEATH_AFTER_ONSET]
    else:
        transitions = list(mixture.exits if follows == HEALTHY else mixture.model.transitions)
    return mixture.covariates_of(mixing=is_mixed, transitions=transitions)
