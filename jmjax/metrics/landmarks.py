"""Accuracy of several models over landmarks, with paired differences and simultaneous bands."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, groupby

import numpy as np
import pandas as pd

from jmjax.data.codes import Genuine, checked_genuine
from jmjax.metrics.differences import difference
from jmjax.metrics.inputs import check_options
from jmjax.metrics.intervals import simultaneous_critical_value
from jmjax.metrics.measures import METRICS, measure
from jmjax.metrics.results import Accuracy, Difference, Measure
from jmjax.metrics.risk_sets import RiskSet, risk_sets
from jmjax.metrics.tables import read_outcomes

FIGURES = ["landmark", "horizon", "metric", "estimate", "se", "lower", "upper"]
BAND = ["band_lower", "band_upper"]
MEASURE_COLUMNS = ["model", *FIGURES, *BAND, "n_at_risk", "n_cases", "reason"]
DIFFERENCE_COLUMNS = ["model", "reference", *FIGURES, *BAND, "p"]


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

    At a landmark the risk set is those under observation and free of every event,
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
        A table of each model's measures and one of their differences; `Accuracy` lists the
        columns.
    """
    check_options(cause, level)
    genuine = checked_genuine(genuine)
    observed = read_outcomes(outcomes, cause, genuine)
    at_risk = risk_sets(risks, observed, cause, check_units=genuine.get("time") is not True)
    return score_risk_sets(at_risk, level, seed)


def score_risk_sets(all_sets: Iterable[RiskSet], level: float, seed: int) -> Accuracy:
    """`landmark_accuracy`, once it is known who is at risk.

    Parameters
    ----------
    all_sets
        In order of horizon.
    level, seed
        As in `landmark_accuracy`.

    Returns
    -------
    Accuracy
        The measures and their differences.
    """
    measure_rows = []
    difference_rows = []
    for _, same_horizon in groupby(all_sets, key=lambda risk_set: risk_set.occasion.horizon):
        sets = list(same_horizon)
        models = list(sets[0].risks)
        for metric in METRICS:
            curves = {model: _curve(metric, model, sets, level) for model in models}
            for model in models:
                for row in _rows(curves[model], sets, level, seed):
                    measure_rows.append({"model": model, **row})
            for reference, model in combinations(models, 2):
                differences = list(map(difference, curves[model], curves[reference]))
                for row in _rows(differences, sets, level, seed):
                    difference_rows.append({"model": model, "reference": reference, **row})

    return Accuracy(
        table=pd.DataFrame(measure_rows, columns=MEASURE_COLUMNS),
        differences=pd.DataFrame(difference_rows, columns=DIFFERENCE_COLUMNS),
        level=level,
    )


def _curve(metric: str, model: str, sets: list[RiskSet], level: float) -> list[Measure]:
    """One model's measure at each landmark."""
    return [measure(metric, risk_set.risks[model], risk_set.window, level) for risk_set in sets]


def _rows(
    curve: Sequence[Measure | Difference], sets: list[RiskSet], level: float, seed: int
) -> list[dict[str, object]]:
    """Each landmark's result as a row, with the band over all of them."""
    # A subject who is not at risk at a landmark has no influence there.
    influence = np.zeros((len(sets), len(sets[0].at_risk)))
    for at_landmark, result, risk_set in zip(influence, curve, sets, strict=True):
        at_landmark[risk_set.at_risk] = result.influence * np.sqrt(risk_set.window.weights.copies)
    n_without_spread = sum(
        result.lower < result.upper and not result.influence.any() for result in curve
    )
    critical = simultaneous_critical_value(influence, level, seed, n_without_spread)

    rows = []
    for result, risk_set in zip(curve, sets, strict=True):
        band = result._uncertainty.limits(critical)
        row = risk_set.occasion._asdict() | vars(result)
        rows.append(row | {"band_lower": band.lower, "band_upper": band.upper})
    return rows
