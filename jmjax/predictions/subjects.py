"""What each subject's data say of their class, change point and random effects.

`visits` is by default the fitted cohort. A cohort with an outcome conditions on scores and
events, and a table of visits on the scores alone. Intervals allow for the uncertainty of the
parameters, and not for that of the subject's own value, except where a function says so.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.data.formulas import columns_of
from jmjax.data.outcomes import ONSET
from jmjax.errors import ModelError
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.mixture import Mixture
from jmjax.numerics.blocks import Tree
from jmjax.numerics.taylor import COMPONENT, IMPOSSIBLE, linear
from jmjax.parameters import Arrays
from jmjax.predictions import expected, extrapolation, inputs, new_subjects
from jmjax.predictions.expected import shares
from jmjax.predictions.intervals import POSITIVE, PROBABILITY, Quantity, evaluate, mixture_of, tidy
from jmjax.predictions.new_subjects import Subjects
from jmjax.predictions.profiles import Grid, Profiles
from jmjax.results.base import Result


def classes(fit: Result, visits: Subjects | None = None, **options: Any) -> pd.DataFrame:
    """Each subject's ``probability`` of each ``class``; ``assigned`` marks the most probable."""
    labels = inputs.class_numbers(mixture_of(fit))
    cohort, rows = new_subjects.all_data(fit, visits)
    values = evaluate(fit, expected.CLASS_PROBABILITIES, rows, options, PROBABILITY)
    table = tidy(pd.DataFrame({"id": cohort.ids}), "probability", values, **labels)
    likeliest = np.repeat(values[0].argmax(0) + 1, len(values[0]))
    return _marked(fit, cohort, table.assign(assigned=table["class"] == likeliest))


def random_effects(fit: Result, visits: Subjects | None = None, **options: Any) -> pd.DataFrame:
    """The conditional mean of each ``effect`` for each subject, in ``estimate``."""
    mixture = mixture_of(fit)
    if not mixture.model.links or not mixture.random_effects:
        raise ModelError("This model has no random effects.")
    cohort, rows = new_subjects.all_data(fit, visits)
    values = evaluate(fit, Quantity(_random_effects), rows, options)
    ids = pd.DataFrame({"id": cohort.ids})
    return _marked(fit, cohort, tidy(ids, "estimate", values, effect=mixture.random_effects))


def changepoints(fit: Result, visits: Subjects | None = None, **options: Any) -> pd.DataFrame:
    """Each subject's ``changepoint``, ``exp(E[log tau | data])``, supposing that they have one.

    ``mean_log_changepoint`` and ``sd_log_changepoint`` describe the subject's own uncertainty,
    which is usually far wider than ``lower`` to ``upper``.
    """
    _with_changepoint(fit)
    cohort, rows = new_subjects.all_data(fit, visits)
    values = evaluate(fit, Quantity(_log_changepoint), rows, options)
    table = tidy(pd.DataFrame({"id": cohort.ids}), "changepoint", np.exp(values[:, :1]))
    table = table.assign(mean_log_changepoint=values[0, 0], sd_log_changepoint=values[0, 1])
    return _marked(fit, cohort, table)


def decline_probability(
    fit: Result, visits: Subjects | None, times: Any, **options: Any
) -> pd.DataFrame:
    """The ``probability`` that each subject's change point has come by each time."""
    _with_changepoint(fit)
    cohort, rows = new_subjects.all_data(fit, visits)
    table, subject = inputs.each_subject(cohort, time=inputs.times_of(times, "times", 0))
    rows = inputs.for_subjects(rows, subject)
    rows.subject["jump"] = inputs.as_rows(table["time"].clip(lower=1e-300))
    values = evaluate(fit, Quantity(_has_declined), rows, options, PROBABILITY)
    table = _marked(fit, cohort, tidy(table, "probability", values))
    table["extrapolated"] |= extrapolation.unseen_follow_up(fit.sample.seen, table["time"])
    return table


def slope_change(
    fit: Result, visits: Subjects | None = None, after: Any = 1.0, **options: Any
) -> pd.DataFrame:
    """How much steeper each subject's decline is, some time `after` their change point.

    ``change`` is ``-sum_k k (mu_k + u_k) after^(k - 1)``, in scores (or latent units, under a
    link) for each unit of time. It is positive where the decline steepens.
    """
    mixture = _with_changepoint(fit)
    cohort, rows = new_subjects.all_data(fit, visits)
    table, subject = inputs.each_subject(cohort, after=inputs.times_of(after, "after", 0))
    rows, since = inputs.for_subjects(rows, subject), table["after"].to_numpy()
    # Only the terms after the change point count, so the others' covariates may vary in time.
    source, rows.subject["slopes"] = cohort.subject_source.take(subject), {}
    for k, power in enumerate(mixture.model.powers, 2):
        design = mixture.designs[f"trajectory{k}"].matrix(source)
        rows.subject["slopes"][f"trajectory{k}"] = {
            "design": inputs.as_rows(design),
            "basis": inputs.as_rows(power * since ** (power - 1)),
        }
    values = evaluate(fit, Quantity(_slope_change), rows, options)
    table = _marked(fit, cohort, tidy(table, "change", values))
    table["extrapolated"] |= since > fit.sample.seen.visits[mixture.model.marker].width
    return table


def medians(
    fit: Result, profiles: Profiles = None, changepoint: Any = None, **options: Any
) -> pd.DataFrame:
    """The ``median`` change point and time of onset, or that of onset given the `changepoint`.

    They are of those who have a change point, and as if nobody died first.
    """
    mixture = _with_changepoint(fit)
    used = mixture.covariates_of(transitions=[ONSET])
    if changepoint is None:
        used |= set(columns_of(mixture.model.changepoint))
    grid = Grid(fit, profiles, used, changepoint=changepoint)
    arrays, labels = mixture.subject_arrays(grid.source), ["changepoint", "onset"]
    if changepoint is not None:
        given, labels = inputs.times_of(grid["changepoint"], "changepoint", 1e-9), ["onset"]
        arrays["at"] = inputs.as_rows(np.log(given))
    rows = inputs.without_visits(arrays, len(grid.table))
    values = evaluate(fit, Quantity(_medians), rows, options, POSITIVE)
    table, seen = tidy(grid.table, "median", values, quantity=labels), fit.sample.seen
    marks = extrapolation.unseen_covariates(seen, grid.source, used).repeat(len(labels))
    times = [table[name] for name in ("median", "changepoint") if name in table]
    return table.assign(extrapolated=marks | extrapolation.unseen_follow_up(seen, *times))


def _with_changepoint(fit: Result) -> Mixture:
    mixture = mixture_of(fit)
    if not isinstance(mixture.model, ChangePointModel):
        raise ModelError("A latent class model has no change point.")
    return mixture


def _marked(fit: Result, cohort: Cohort, table: pd.DataFrame) -> pd.DataFrame:
    """A table with the same number of rows for each subject, and its ``extrapolated`` column."""
    unseen = extrapolation.unseen_subjects(fit, cohort)
    return table.assign(extrapolated=unseen.repeat(len(table) // len(cohort)))


def _effects(mixture: Mixture, c: Arrays, block: Tree, log_weight: Any, at: Any) -> Any:
    effects = expected.conditioned(mixture, c, block, at).effects
    return (shares(log_weight) * effects).sum(COMPONENT, keepdims=True) / c["convention"][1]


def _random_effects(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    return _effects(mixture, c, block, *mixture.given_data(c, block))


def _susceptible(mixture: Any, c: Arrays, block: Tree) -> tuple[Any, Any]:
    log_weight, at = mixture.given_data(c, block)
    return log_weight + IMPOSSIBLE * (1 - mixture.susceptible(at)), at


def _log_changepoint(mixture: Any, c: Arrays, block: Tree) -> Any:
    log_weight, at = _susceptible(mixture, c, block)
    mean = (shares(log_weight) * at).sum(COMPONENT, keepdims=True)
    return jnp.stack([mean[:, 0], jnp.sqrt((shares(log_weight) * (at - mean) ** 2).sum(COMPONENT))])


def _has_declined(mixture: Any, c: Arrays, block: Tree) -> Any:
    log_weight, at = mixture.given_data(c, block)
    return (shares(log_weight) * mixture.susceptible(at) * (at < jnp.log(block["jump"]))).sum(
        COMPONENT
    )


def _slope_change(mixture: Any, c: Arrays, block: Tree) -> Any:
    effects = _effects(mixture, c, block, *_susceptible(mixture, c, block))
    own = dict(zip(mixture.random_effects, effects, strict=False))  # with none, there is a dummy
    return -sum(
        (linear(c[name], slope["design"]) + own.get(name, 0.0)) * slope["basis"]
        for name, slope in block["slopes"].items()
    )


def _medians(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    log_tau = block["at"] if "at" in block else linear(c["changepoint"], block["changepoint"])
    log_onset = linear(c["onset"], block["onset"]) + c["eta"] * log_tau
    return jnp.exp(log_onset if "at" in block else jnp.stack([log_tau, log_onset]))
