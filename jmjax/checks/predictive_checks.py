"""What a cohort shows, beside what the model expects of it."""

import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import NamedTuple, TypedDict, Unpack

import numpy as np
import pandas as pd

from jmjax import predictions
from jmjax.data.cohort import Cohort, Scores
from jmjax.data.formulas import Source
from jmjax.data.outcomes import DEATH_AFTER_ONSET, ONSET
from jmjax.errors import DataError
from jmjax.fitting.resampling import collect
from jmjax.links.choice import PILE_COUNT
from jmjax.metrics.first_events import outcomes
from jmjax.models.markers import model_scores
from jmjax.models.mixture import Mixture
from jmjax.predictions.intervals import mixture_of, parameter_draws
from jmjax.predictions.options import Intervals
from jmjax.results.base import Result, normal_quantile
from jmjax.simulation import simulate

TIME_DECIMALS = 9  # times since entry that agree so far differ only by rounding
LABEL_ERROR = 0.05  # the share of the distance between cuts by which rounding may misstate it


class Design(TypedDict, total=False):
    """The keywords of `jm.simulate` that say how a fit's subjects are followed."""

    schedule: Sequence[float] | None
    dropout: float | Sequence[float]
    follow_up: float | None
    missing: float
    exact_onset: bool
    select: bool
    derive: Callable[[pd.DataFrame], pd.DataFrame] | None


class _Moments(NamedTuple):
    mean: float
    sd: float


class _End(NamedTuple):
    """A marker's lowest or highest score, and the values that would be recorded as it."""

    marker: int
    label: str
    low: float
    high: float


def predictive(
    fit: Result,
    cohort: Cohort | None = None,
    replicates: int = 200,
    *,
    level: float = 0.95,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
    **design: Unpack[Design],
) -> pd.DataFrame:
    """Summaries of the cohort, and their spread over cohorts simulated like it.

    Each replicate has its own parameters: from a posterior, from `jm.sample_prior`, or from a
    fit's normal approximation. Its subjects carry the cohort's sampling weights.

    Parameters
    ----------
    fit
        A fit, a posterior, or draws from the prior.
    cohort
        The one to imitate. By default, the one that was fitted.
    replicates
        How many cohorts to simulate.
    level
        The share of the replicates between the limits.
    seed
        For the parameters and the cohorts.
    executor, progress
        As in `jm.fit`.
    **design
        Passed to `jm.simulate`.

    Returns
    -------
    pandas.DataFrame
        A row for each transition's number of events, and for each marker's mean and standard
        deviation in each third of the visit times. A marker whose lowest or highest score is tied
        10 times or more also has the share of scores at that end. The columns are ``observed``;
        the replicates' ``median``, ``lower`` and ``upper``; and the two-sided ``p``.
    """
    mixture = mixture_of(fit)
    cohort = fit.training_cohort(cohort).expanded()
    draws = parameter_draws(fit, Intervals.of({"draws": replicates, "seed": seed, "level": level}))
    scores = model_scores(mixture.model, cohort)
    cuts = np.unique(np.quantile(scores.time, [1 / 3, 2 / 3])) if len(scores.time) else scores.time
    summarise = functools.partial(_summaries, mixture, cuts=cuts, ends=_tied_ends(mixture, scores))

    task = functools.partial(
        _replicate,
        fit=fit,
        cohort=cohort,
        draws=draws,
        summarise=summarise,
        design=design,
        seed=seed,
    )
    by_replicate, _ = collect(task, len(draws), executor, progress)
    simulated = pd.DataFrame(by_replicate).T
    observed = summarise(cohort, cohort.likelihood_weights)

    n_in_tail = np.minimum(simulated.le(observed).sum(), simulated.ge(observed).sum())
    p = 2 * (n_in_tail + 1) / (simulated.count() + 1)
    table = pd.DataFrame(
        {
            "observed": observed,
            "median": simulated.median(),
            "lower": simulated.quantile((1 - level) / 2),
            "upper": simulated.quantile((1 + level) / 2),
            "p": p.clip(upper=1),
        }
    )
    return table.dropna(subset="observed").rename_axis("statistic")


def _replicate(
    number: int,
    *,
    fit: Result,
    cohort: Cohort,
    draws: np.ndarray,
    summarise: Callable[[Cohort, np.ndarray], pd.Series],
    design: Design,
    seed: int,
) -> pd.Series:
    """The summaries of one simulated cohort."""
    params = fit.mixture.unpack(draws[number])
    simulated = simulate(fit, cohort, params=params, **design, seed=[seed, number])
    # Simulated subjects are numbered in the cohort's order, from 1.
    weights = cohort.likelihood_weights[simulated.ids - 1]
    return summarise(simulated, weights)


def _tied_ends(mixture: Mixture, scores: Scores) -> list[_End]:
    """The ends at which scores may have piled up.

    An end takes in all beyond it. A continuous link draws no ties, so there it also takes in all
    that is nearer it than the next score.
    """
    ends = []
    for marker, (name, link) in enumerate(mixture.model.links.items()):
        values, counts = np.unique(scores.value[scores.marker == marker], return_counts=True)
        if len(values) < 2:
            continue
        as_drawn = link.possible_levels(mixture.measurement.facts[name]) if link.has_edges else []
        for end, inner in ((0, 1), (-1, -2)):
            if counts[end] < PILE_COUNT:
                continue
            score = values[end]
            edge = score if score in as_drawn else (score + values[inner]) / 2
            low, high = (-np.inf, edge) if end == 0 else (edge, np.inf)
            level = link.named_levels[int(score)] if link.named_levels else f"{score:g}"
            ends.append(_End(marker, f"{name}: share at {level}", low, high))
    return ends


def _summaries(
    mixture: Mixture, cohort: Cohort, weights: np.ndarray, *, cuts: np.ndarray, ends: list[_End]
) -> pd.Series:
    summaries = {}
    outcome = mixture.columns.outcome
    if outcome is not None and cohort.events is not None:
        for name, episodes in outcome.episodes(cohort.events).items():
            # Death after onset has an episode for each of the ill, and no one else.
            at_risk = cohort.events.cause == 1 if name == DEATH_AFTER_ONSET else slice(None)
            summaries[f"{name}: events"] = weights[at_risk] @ episodes.happened

    scores = model_scores(mixture.model, cohort)
    period = np.searchsorted(cuts, scores.time)
    for marker, name in enumerate(mixture.model.links):
        for number, label in enumerate(_period_labels(cuts)):
            rows = (scores.marker == marker) & (period == number)
            moments = _moments(scores.value[rows], weights[scores.subject[rows]])
            summaries[f"{name} {label}: mean"] = moments.mean
            summaries[f"{name} {label}: sd"] = moments.sd
    for end in ends:
        rows = scores.marker == end.marker
        is_there = (end.low <= scores.value[rows]) & (scores.value[rows] <= end.high)
        summaries[end.label] = _moments(1.0 * is_there, weights[scores.subject[rows]]).mean
    return pd.Series(summaries, dtype=float)


def _period_labels(cuts: np.ndarray) -> list[str]:
    """The stretches of time between the cuts, with digits enough to tell them apart."""
    if not len(cuts):
        return []
    for digits in range(3, 17):  # a float holds no more
        ends = [np.format_float_positional(cut, digits, fractional=False, trim="-") for cut in cuts]
        rounding = np.array(ends, float) - cuts
        if np.ptp(rounding) <= LABEL_ERROR * np.ptp(cuts):
            break
    between = [f"from {low} to {high}" for low, high in itertools.pairwise(ends)]
    return [f"up to {ends[0]}", *between, f"after {ends[-1]}"]


def _moments(values: np.ndarray, weights: np.ndarray) -> _Moments:
    if len(values) == 0:
        return _Moments(mean=np.nan, sd=np.nan)
    if len(values) == 1:
        return _Moments(mean=values[0], sd=np.nan)
    variance = float(np.cov(values, aweights=weights))
    return _Moments(mean=float(np.average(values, weights=weights)), sd=np.sqrt(variance))


def observed_and_expected(
    fit: Result,
    cohort: Cohort | None = None,
    by: str | None = None,
    bins: int | Sequence[float] | np.ndarray = 5,
    level: float = 0.95,
) -> pd.DataFrame:
    """Among those with onset, the mean score at each stage of follow-up, and its expectation.

    Parameters
    ----------
    fit
        A fit or posterior.
    cohort
        Whose scores to use. By default, the one that was fitted.
    by
        A column to split on.
    bins
        The stages, by time since entry: a number of equal-sized groups, or their edges.
    level
        The intervals' coverage.

    Returns
    -------
    pandas.DataFrame
        A row for each ``marker``, value of `by` and stage. ``time`` is the mean time since entry
        of its ``n`` scores, and ``observed`` their mean, with ``lower`` and ``upper``.
        ``expected`` averages the same subjects' mean scores given their onset.
    """
    mixture_of(fit)  # refuses anything but a fit or posterior
    cohort = fit.training_cohort(cohort).expanded()
    scores = _scores_before_onset(fit, cohort, by)
    if np.ndim(bins):
        stage = pd.cut(scores["time"], bins, include_lowest=True)
    else:  # by rank, so that a single distinct time is one group and not none
        n_earlier = scores["time"].rank(method="min") - 1
        stage = n_earlier * bins // len(scores)

    columns = ["marker", by] if by else ["marker"]
    groups = scores.groupby([*columns, stage.rename("stage")], observed=True)
    table = groups[["time", "score", "expected", "weight"]].apply(_stage_means)
    margin = normal_quantile(level) * table.pop("se")
    table["lower"] = table["observed"] - margin
    table["upper"] = table["observed"] + margin
    return table.astype({"n": int}).droplevel("stage").reset_index()


def _scores_before_onset(fit: Result, cohort: Cohort, by: str | None) -> pd.DataFrame:
    """A row for each score that a case gave up to their onset, with its expectation."""
    exits = fit.mixture.exits
    first_events = outcomes(cohort, death_gap=np.inf)
    onset_code = exits.index(ONSET) + 1 if ONSET in exits else np.nan
    onset = first_events["time"].where(first_events["status"] == onset_code).to_numpy()
    entry = first_events["entry"].to_numpy()

    markers = list(fit.mixture.model.links)
    scores = model_scores(fit.model, cohort)
    rows = scores.time <= onset[scores.subject]
    if not rows.any():
        raise DataError("No subject has both an onset and a score before it.")
    subject = scores.subject[rows]
    marker = scores.marker[rows]
    visits = cohort.visit_source(scores.visit[rows])

    means = _means_given_onset(fit, visits, onset[subject])
    table = pd.DataFrame(
        {
            "marker": np.array(markers)[marker],
            "time": (scores.time[rows] - entry[subject]).round(TIME_DECIMALS),
            "score": scores.value[rows],
            "expected": means[np.arange(len(means)), marker],
            "weight": cohort.likelihood_weights[subject],
        }
    )
    if by:
        table[by] = visits.column(by).to_numpy()
    return table


def _means_given_onset(fit: Result, visits: Source, onset: np.ndarray) -> np.ndarray:
    """``[visit, marker]``."""
    mixture = fit.mixture
    names = mixture.formula_columns | {str(mixture.columns.time)}
    profiles = {name: visits.column(name).to_numpy() for name in names}
    profiles["onset time"] = onset
    means = predictions.score_curve(fit, profiles, onset="onset time", intervals=None)["mean"]
    return means.to_numpy().reshape(len(onset), -1)


def _stage_means(rows: pd.DataFrame) -> pd.Series:
    n_scores = len(rows)
    shares = rows["weight"] / rows["weight"].sum()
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
