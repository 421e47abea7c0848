"""What a cohort shows, beside what the model expects of it."""

import functools
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from jmjax import predictions
from jmjax.data.cohort import Cohort
from jmjax.data.formulas import Source
from jmjax.data.outcomes import ONSET
from jmjax.errors import DataError
from jmjax.fitting.resampling import collect
from jmjax.metrics.validation import outcomes
from jmjax.models.mixture import Mixture
from jmjax.predictions.intervals import Intervals, mixture_of, parameter_draws
from jmjax.results.base import Result, normal_quantile
from jmjax.simulation import simulate


def predictive(
    fit: Result,
    cohort: Cohort | None = None,
    replicates: int = 200,
    *,
    level: float = 0.95,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
    **design: Any,
) -> pd.DataFrame:
    """Summaries of the cohort, and their spread over cohorts simulated like it.

    Each replicate has its own parameters: from a posterior, from `jm.sample_prior`, or from a
    fit's normal approximation. The summaries are each transition's number of events, and each
    marker's mean and standard deviation in each third of the visit times. Returns ``observed``,
    the replicates' ``median``, ``lower`` and ``upper``, and the two-sided ``p``. Other keywords
    go to `jm.simulate`.
    """
    mixture, cohort = mixture_of(fit), fit.training_cohort(cohort)
    draws = parameter_draws(fit, Intervals.of({"draws": replicates, "seed": seed, "level": level}))
    times = cohort.scores(list(mixture.model.links)).time
    cuts = np.unique(np.quantile(times, [1 / 3, 2 / 3])) if len(times) else times
    task = functools.partial(_replicate, fit, cohort, draws, cuts, design, seed)
    drawn = pd.DataFrame(collect(task, len(draws), executor, progress)[0]).T
    observed = _summaries(mixture, cohort, cuts)
    tails = np.minimum(drawn.le(observed).sum(), drawn.ge(observed).sum())
    table = {
        "observed": observed,
        "median": drawn.median(),
        "lower": drawn.quantile((1 - level) / 2),
        "upper": drawn.quantile((1 + level) / 2),
        "p": (2 * (tails + 1) / (drawn.count() + 1)).clip(upper=1),
    }
    return pd.DataFrame(table).dropna(subset="observed").rename_axis("statistic")


def observed_and_expected(
    fit: Result,
    cohort: Cohort | None = None,
    by: str | None = None,
    bins: Any = 5,
    level: float = 0.95,
) -> pd.DataFrame:
    """Among those with onset, the mean score at each stage of follow-up, and its expectation.

    ``observed`` has ``lower`` and ``upper``; ``expected`` averages the same subjects' mean scores
    given their onset. ``time`` is the mean time since entry in each of `bins`, which is a number
    of equal-sized groups or their edges. `by` names a column to split on.
    """
    mixture, cohort = mixture_of(fit), fit.training_cohort(cohort)
    seen, markers = outcomes(cohort), np.array(list(mixture.model.links))
    scores = cohort.scores(list(markers))
    code = mixture.exits.index(ONSET) + 1 if ONSET in mixture.exits else np.nan
    onset = seen["time"].where(seen["status"] == code).to_numpy()
    rows = scores.time <= onset[scores.subject]
    if not rows.any():
        raise DataError("No subject has both an onset and a score before it.")
    source, marker = cohort.visit_source(scores.visit[rows]), scores.marker[rows]
    means = _means_given_onset(fit, source, onset[scores.subject[rows]])
    table = pd.DataFrame(
        {
            "marker": markers[marker],
            "time": (scores.time - seen["entry"].to_numpy()[scores.subject])[rows].round(9),
            "score": scores.value[rows],
            "expected": means[np.arange(len(means)), marker],
            **({by: source.column(by).to_numpy()} if by else {}),
        }
    )
    if np.ndim(bins):
        stage = pd.cut(table["time"], bins, include_lowest=True)
    else:  # by rank, so that a single distinct time is one group and not none
        earlier = table["time"].rank(method="min") - 1
        stage = earlier * bins // len(table)
    groups = table.groupby(["marker", *([by] if by else []), stage.rename("stage")], observed=True)
    summary = groups.agg(
        time=("time", "mean"),
        n=("score", "size"),
        observed=("score", "mean"),
        expected=("expected", "mean"),
    )
    margin = normal_quantile(level) * groups["score"].sem()
    summary = summary.assign(lower=summary["observed"] - margin, upper=summary["observed"] + margin)
    return summary.droplevel("stage").reset_index()


def _means_given_onset(fit: Result, visits: Source, onset: np.ndarray) -> np.ndarray:
    """``[visit, marker]``."""
    mixture = fit.mixture
    profiles = {
        x: visits.column(x).to_numpy()
        for x in mixture.formula_columns | {str(mixture.columns.time)}
    }
    profiles["onset time"] = onset
    means = predictions.score_curve(fit, profiles, onset="onset time", intervals=None)["mean"]
    return means.to_numpy().reshape(len(onset), -1)


def _replicate(
    fit: Result,
    cohort: Cohort,
    draws: np.ndarray,
    cuts: np.ndarray,
    design: dict,
    seed: int,
    number: int,
) -> pd.Series:
    mixture = fit.mixture
    params = mixture.unpack(draws[number])
    return _summaries(
        mixture, simulate(fit, cohort, params=params, **design, seed=[seed, number]), cuts
    )


def _summaries(mixture: Mixture, cohort: Cohort, cuts: np.ndarray) -> pd.Series:
    found, outcome = {}, mixture.columns.outcome
    if outcome is not None and cohort.events is not None:
        found = {
            f"{name}: events": x.happened.sum()
            for name, x in outcome.episodes(cohort.events).items()
        }
    scores = cohort.scores(list(mixture.model.links))
    spans = [f"up to {x:.3g}" for x in cuts] + [f"after {x:.3g}" for x in cuts[-1:]]
    for k, name in enumerate(mixture.model.links):
        for third, span in enumerate(spans):
            own = pd.Series(
                scores.value[(scores.marker == k) & (np.searchsorted(cuts, scores.time) == third)]
            )
            found |= {f"{name} {span}: mean": own.mean(), f"{name} {span}: sd": own.std()}
    return pd.Series(found, dtype=float)
