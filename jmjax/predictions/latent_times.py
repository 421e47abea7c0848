"""What subjects' data, or covariates alone, say of the change point.

Intervals allow for the uncertainty of the parameters, and not for that of the subject's own value.
"""

from typing import Unpack, cast

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike

from jmjax.data.formulas import columns_of
from jmjax.data.outcomes import ONSET
from jmjax.engine.blocks import Visits, by_row, one_visit_each
from jmjax.engine.integration import Engine
from jmjax.engine.quantities import Quantity
from jmjax.hazards.laws import LogNormal
from jmjax.models.rows import profile_rows
from jmjax.predictions import extrapolation, inputs
from jmjax.predictions.evaluation import Estimates, evaluate, tidy
from jmjax.predictions.intervals import POSITIVE, PROBABILITY, mixture_of
from jmjax.predictions.new_subjects import Subjects, all_data
from jmjax.predictions.options import Options
from jmjax.predictions.profiles import ProfileRows, Profiles
from jmjax.predictions.subjects import mean_effects
from jmjax.results.base import Result


def changepoints(
    fit: Result, visits: Subjects | None = None, **options: Unpack[Options]
) -> pd.DataFrame:
    """Each subject's change point, ``exp(E[log tau | data])``, supposing that they have one.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    visits
        By default, the fitted cohort. A `Cohort` with an outcome conditions on scores and events,
        and a table of visits on the scores alone.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        ``id``, ``changepoint``, ``lower``, ``upper``; ``mean_log_changepoint`` and
        ``sd_log_changepoint``, which describe the subject's own uncertainty, usually far wider than
        the limits; and ``extrapolated``.
    """
    inputs.require_changepoint(mixture_of(fit))
    cohort, rows = all_data(fit, visits)
    moments = evaluate(fit, Quantity(_log_changepoint), rows, options)
    mean, sd = moments.value
    changepoint = Estimates(*(np.exp(each[:1]) for each in moments))
    table = tidy(pd.DataFrame({"id": cohort.ids}), "changepoint", changepoint)
    table = table.assign(mean_log_changepoint=mean, sd_log_changepoint=sd)
    return extrapolation.marked_by_subject(fit, cohort, table)


def decline_probability(
    fit: Result, visits: Subjects | None, times: ArrayLike, **options: Unpack[Options]
) -> pd.DataFrame:
    """The probability that each subject's change point has come by each time.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    visits
        None for the fitted cohort. A `Cohort` with an outcome conditions on scores and events,
        and a table of visits on the scores alone.
    times
        Where to evaluate.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        ``id``, ``time``, ``probability``, ``lower``, ``upper`` and ``extrapolated``.
    """
    inputs.require_changepoint(mixture_of(fit))
    cohort, rows = all_data(fit, visits)
    table, subject = inputs.each_subject(cohort, time=inputs.times_of(times, "times", 0))
    time = table["time"].to_numpy()
    rows = rows.take(subject).having(jump=by_row(time.clip(1e-300)))
    probabilities = evaluate(fit, Quantity(_has_declined), rows, options, PROBABILITY)
    table = extrapolation.marked_by_subject(fit, cohort, tidy(table, "probability", probabilities))
    table["extrapolated"] |= extrapolation.unseen_follow_up(fit.sample.seen, time)
    return table


def slope_change(
    fit: Result, visits: Subjects | None = None, after: ArrayLike = 1.0, **options: Unpack[Options]
) -> pd.DataFrame:
    """How much steeper each subject's decline is, some time after their change point.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    visits
        By default, the fitted cohort. A `Cohort` with an outcome conditions on scores and events,
        and a table of visits on the scores alone.
    after
        One or more times since the change point.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        ``id``, ``after``, ``change``, ``lower``, ``upper`` and ``extrapolated``. The change is
        ``-sum_k k (beta_k + u_k) after^(k - 1)``, in scores (or latent units, under a link) for
        each unit of time. It is positive where the decline steepens.
    """
    mixture = mixture_of(fit)
    inputs.require_changepoint(mixture)
    cohort, rows = all_data(fit, visits)
    table, subject = inputs.each_subject(cohort, after=inputs.times_of(after, "after", 0))
    since = table["after"].to_numpy()
    designs = mixture.bend_designs(cohort.subject_source.take(subject), since)
    later = one_visit_each(Visits(designs, markers=np.ones((1, len(since)))))
    changes = evaluate(
        fit, Quantity(_slope_change), rows.take(subject).having(asked=later), options
    )
    table = extrapolation.marked_by_subject(fit, cohort, tidy(table, "change", changes))
    table["extrapolated"] |= since > max(times.width for times in fit.sample.seen.visits.values())
    return table


def medians(
    fit: Result,
    profiles: Profiles = None,
    changepoint: ArrayLike | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The median change point and time of onset, or that of onset given the change point.

    They are of those who have a change point, and as if nobody died first.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    profiles
        Covariates: a table, or values by column, such as ``{"CEP": [0, 1]}``.
    changepoint
        Condition on the change point at these times, or at those in this column of `profiles`.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        The profiles' columns, any ``changepoint``, ``quantity``, ``median``, ``lower``, ``upper``
        and ``extrapolated``.
    """
    mixture = mixture_of(fit)
    inputs.require_changepoint(mixture)
    used = mixture.covariates_of(transitions=[ONSET])
    if changepoint is None:
        used |= set(columns_of(mixture.designs["changepoint"].formula))
    asked = ProfileRows(fit, profiles, used, changepoint=changepoint)
    source = asked.source
    rows, labels = profile_rows(mixture, source), ["changepoint", "onset"]
    if changepoint is not None:
        given = inputs.times_of(asked["changepoint"], "changepoint", 1e-9)
        rows, labels = rows.having(asked=by_row(np.log(given))), ["onset"]
    estimates = evaluate(fit, Quantity(_medians), rows, options, POSITIVE)
    table = tidy(asked.table, "median", estimates, quantity=labels)

    seen = fit.sample.seen
    times = [table["median"]] if changepoint is None else [table["median"], table["changepoint"]]
    marks = extrapolation.unseen_covariates(seen, source, used).repeat(len(labels))
    return table.assign(extrapolated=marks | extrapolation.unseen_follow_up(seen, *times))


def _log_changepoint(engine: Engine) -> Array:
    """Its mean and standard deviation."""
    components = engine.susceptible_only(engine.given_data())
    assert components.position is not None
    mean = components.mean(components.position)
    variance = components.mean((components.position - mean) ** 2)
    return jnp.stack([mean, jnp.sqrt(variance)])


def _has_declined(engine: Engine) -> Array:
    components = engine.given_data()
    bend = engine.state(components.position).bend
    assert bend is not None and engine.block.jump is not None
    return components.mean(bend < engine.block.jump)


def _slope_change(engine: Engine) -> Array:
    """Minus the slope of the trajectory's terms after a change point, which is put at time 0."""
    later: Visits = engine.block.asked
    effects = mean_effects(engine, engine.susceptible_only(engine.given_data()))
    at_time_0 = engine.at_changepoint(jnp.full((1, 1, 1), -jnp.inf))

    def trajectory(time: Array) -> Array:
        visits = later._replace(designs=later.designs._replace(time=time))
        mean, random_design = engine.process(at_time_0.position, visits)
        return at_time_0.mean(mean + (random_design * effects[:, None]).sum(0))

    # Just after the change point, since a broken stick has no slope at it.
    time = jnp.maximum(later.designs.time, 1e-300)
    return -jax.jvp(trajectory, (time,), (jnp.ones_like(time),))[1]


def _medians(engine: Engine) -> Array:
    """Onset's median given the change point's is its median, since both are log-normal."""
    given = engine.block.asked
    log_changepoint = engine.latent_time.mean_log if given is None else given
    components = engine.at_changepoint(log_changepoint)
    onset = cast(LogNormal, engine.hazards(components.position)[0])
    log_onset = components.mean(onset.mean_log)
    return jnp.exp(jnp.stack([log_changepoint, log_onset]) if given is None else log_onset)
