"""What a cohort shows, beside what the model expects of it."""

import functools
import itertools
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from jmjax import predictions
from jmjax.data.cohort import Cohort
from jmjax.data.formulas import Source
from jmjax.data.outcomes import DEATH_AFTER_ONSET, ONSET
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
    go to `jm.simulate`. Each replicate's subjects carry the cohort's sampling weights.
    """
    mixture, cohort = mixture_of(fit), fit.training_cohort(cohort).expanded()
    draws = parameter_draws(fit, Intervals.of({"draws": replicates, "seed": seed, "level": level}))
    times = cohort.scores(list(mixture.model.links)).time
    cuts = np.unique(np.quantile(times, [1 / 3, 2 / 3])) if len(times) else times
    task = functools.partial(_replicate, fit, cohort, draws, cuts, design, seed)
    drawn = pd.DataFrame(collect(task, len(draws), executor, progress)[0]).T
    observed = _summaries(mixture, cohort, cuts, cohort.likelihood_weights)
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
    mixture, cohort = mixture_of(fit), fit.training_cohort(cohort).expanded()
    seen, markers = outcomes(cohort, death_gap=np.inf), np.array(list(mixture.model.links))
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
            "weight": cohort.likelihood_weights[scores.subject[rows]],
            **({by: source.column(by).to_numpy()} if by else {}),
        }
    )
    if np.ndim(bins):
        stage = pd.cut(table["time"], bins, include_lowest=True)
    else:  # by rank, so that a single distinct time is one group and not none
        earlier = table["time"].rank(method="min") - 1
        stage = earlier * bins // len(table)
    groups = table.groupby(["marker", *([by] if by else []), stage.rename("stage")], observed=True)
    summary = groups[["time", "score", "expected", "weight"]].apply(_stage_means)
    margin = normal_quantile(level) * summary.pop("se")
    summary = summary.astype({"n": int})
    summary = summary.assign(lower=summary["observed"] - margin, upper=summary["observed"] + margin)
    return summary.droplevel("stage").reset_index()


def _stage_means(rows: pd.DataFrame) -> pd.Series:
    shares, n_scores = rows["weight"] / rows["weight"].sum(), len(rows)
    observed = shares @ rows["score"]
    squares = ((shares * (rows["score"] - observed)) ** 2).sum()
    return pd.Series(
        {
            "time": shares @ rows["time"],
            "n": n_scores,
            "observed": observed,
            "expected": shares @ rows["expected"],
            "se": np.sqrt(squares * n_scores / (n_scores - 1)) if n_scores > 1 else np.nan,
        }
    )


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
    simulated = simulate(fit, cohort, params=params, **design, seed=[seed, number])
    # Simulated subjects are numbered in the cohort's order, from 1.
    return _summaries(mixture, simulated, cuts, cohort.likelihood_weights[simulated.ids - 1])


def _summaries(
    mixture: Mixture, cohort: Cohort, cuts: np.ndarray, weights: np.ndarray
) -> pd.Series:
    found, outcome = {}, mixture.columns.outcome
    if outcome is not None and cohort.events is not None:
        for name, episodes in outcome.episodes(cohort.events).items():
            # Death after onset has an episode for each of the ill, and no one else.
            at_risk = cohort.events.cause == 1 if name == DEATH_AFTER_ONSET else slice(None)
            found[f"{name}: events"] = weights[at_risk] @ episodes.happened
    scores = cohort.scores(list(mixture.model.links))
    band = np.searchsorted(cuts, scores.time)
    for marker, name in enumerate(mixture.model.links):
        for number, label in enumerate(_band_labels(cuts)):
            own = (scores.marker == marker) & (band == number)
            mean, sd = _mean_and_sd(scores.value[own], weights[scores.subject[own]])
            found |= {f"{name} {label}: mean": mean, f"{name} {label}: sd": sd}
    return pd.Series(found, dtype=float)


def _band_labels(cuts: np.ndarray) -> list[str]:
    """The stretches of time between the cuts, with digits enough to tell them apart."""
    if not len(cuts):
        return []
    for digits in range(3, 17):
        ends = [np.format_float_positional(x, digits, fractional=False, trim="-") for x in cuts]
        if np.ptp(np.array(ends, float) - cuts) <= 0.05 * np.ptp(cuts):
            break
    between = [f"from {low} to {high}" for low, high in itertools.pairwise(ends)]
    return [f"up to {ends[0]}", *between, f"after {ends[-1]}"]


def _mean_and_sd(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    if len(values) < 2:
        return values[0] if len(values) else np.nan, np.nan
    variance = float(np.cov(values, aweights=weights))
    return float(np.average(values, weights=weights)), np.sqrt(variance)
