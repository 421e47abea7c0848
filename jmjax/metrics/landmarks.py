"""Accuracy of several models over landmarks, with paired differences and simultaneous bands."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, groupby

import numpy as np
import pandas as pd

from jmjax.data.codes import Genuine, checked_genuine
from jmjax.metrics.differences import difference
from jmjax.metrics.inputs import check_options
from jmjax.metrics.intervals import simultaneous_critical_value
from jmjax.metrics.measures import METRICS, measure
from jmjax.metrics.results import Accuracy, Difference, Measure
from jmjax.metrics.samples import Sample, landmark_samples
from jmjax.metrics.tables import read_outcomes

FIGURES = ["landmark", "horizon", "metric", "estimate", "se", "lower", "upper"]
BAND = ["band_lower", "band_upper"]


def landmark_accuracy(
    risks: Mapping[str, pd.DataFrame],
    outcomes: pd.DataFrame,
    *,
    cause: int = 1,
    level: float = 0.95,
    seed: int = 0,
    genuine: Genuine | None = None,
) -> Accuracy:
    """AUC and Brier score of any models' risks at each landmark, and their paired differences.

    At a landmark the sample is those under observation and free of every event,
    ``entry <= start < time``, and `auc` and `brier` apply to their residual times
    ``time - start``. A band holds over all landmarks at once, for one model or pair, one horizon
    and one metric (Blanche et al., 2015). It replaces the interval's normal quantile by c::

        P(max_s |Z_s| <= c) = level,    Z ~ N(0, correlation of the landmarks' influence values)

    Parameters
    ----------
    risks : mapping from model name to DataFrame
        Columns id, landmark, horizon, risk. For landmarks counted from each subject's entry,
        add `start`: that landmark on the outcomes' time scale. Everyone at risk needs a row in
        every model; other rows are ignored. Tables may be pandas, polars or Arrow.
    outcomes : DataFrame
        One row a subject: id, entry, time, status (0 for censored, otherwise the event's code).
        A column sampling_weight holds weights, or n_identical counts of identical subjects.
    cause : int
        The code of the predicted event. Other codes compete.
    level : float
        The confidence of intervals and bands.
    seed : int
        For the simulation of c. Nothing else is random.
    genuine : mapping, optional
        As in `auc`, for the outcomes' "entry", "time" and "status".

    Returns
    -------
    Accuracy
    """
    check_options(cause, level)
    genuine = checked_genuine(genuine)
    seen = read_outcomes(outcomes, cause, genuine)
    samples = landmark_samples(risks, seen, cause, check_units=genuine.get("time") is not True)
    return score_samples(samples, level, seed)


def score_samples(all_samples: Iterable[Sample], level: float, seed: int) -> Accuracy:
    """`landmark_accuracy` on samples that are in order of horizon."""
    rows, difference_rows = [], []
    for _, same_horizon in groupby(all_samples, key=lambda sample: sample.horizon):
        samples = list(same_horizon)
        for metric in METRICS:
            curves = {
                model: [measure(metric, at.risks[model], at.window, level) for at in samples]
                for model in samples[0].risks
            }
            for model, curve in curves.items():
                rows += [{"model": model, **row} for row in _rows(curve, samples, level, seed)]
            for reference, model in combinations(curves, 2):
                gaps = list(map(difference, curves[model], curves[reference]))
                pair = {"model": model, "reference": reference}
                difference_rows += [pair | row for row in _rows(gaps, samples, level, seed)]
    return Accuracy(
        pd.DataFrame(rows, columns=["model", *FIGURES, *BAND, "n_at_risk", "n_cases", "reason"]),
        pd.DataFrame(difference_rows, columns=["model", "reference", *FIGURES, *BAND, "p"]),
        level,
    )


def _rows(
    curve: Sequence[Measure | Difference], samples: list[Sample], level: float, seed: int
) -> Iterator[dict]:
    """Each landmark's result as a row, with the band over all of them."""
    # A subject who is not at risk at a landmark has no influence there.
    influence = np.zeros((len(samples), len(samples[0].at_risk)))
    for row, result, sample in zip(influence, curve, samples, strict=True):
        row[sample.at_risk] = result.influence * np.sqrt(sample.window.weights.copies)
    n_without_spread = sum(x.lower < x.upper and not x.influence.any() for x in curve)
    critical = simultaneous_critical_value(influence, level, seed, n_without_spread)
    for result, sample in zip(curve, samples, strict=True):
        band = dict(zip(BAND, result._uncertainty.limits(critical), strict=True))
        yield {"landmark": sample.landmark, "horizon": sample.horizon, **vars(result), **band}
