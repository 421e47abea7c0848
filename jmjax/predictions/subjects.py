"""What each subject's data say of their class and random effects.

Intervals allow for the uncertainty of the parameters, and not for that of the subject's own value.
"""

from typing import Unpack

import numpy as np
import pandas as pd
from jax import Array

from jmjax.engine.integration import Engine
from jmjax.engine.latent import Components
from jmjax.engine.quantities import Quantity
from jmjax.errors import ModelError
from jmjax.predictions import inputs
from jmjax.predictions.evaluation import evaluate, tidy
from jmjax.predictions.extrapolation import CLASS_PROBABILITIES, marked_by_subject
from jmjax.predictions.intervals import PROBABILITY, mixture_of
from jmjax.predictions.new_subjects import Subjects, all_data
from jmjax.predictions.options import Options
from jmjax.results.base import Result


def classes(
    fit: Result, visits: Subjects | None = None, **options: Unpack[Options]
) -> pd.DataFrame:
    """Each subject's probability of each class.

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
        ``id``, ``class``, ``probability``, ``lower``, ``upper``; ``assigned``, which marks the most
        probable; and ``extrapolated``.
    """
    mixture = mixture_of(fit)
    labels = inputs.class_numbers(mixture)
    cohort, rows = all_data(fit, visits)
    probabilities = evaluate(fit, CLASS_PROBABILITIES, rows, options, PROBABILITY)
    table = tidy(pd.DataFrame({"id": cohort.ids}), "probability", probabilities, **labels)
    likeliest = np.repeat(probabilities.value.argmax(0) + 1, mixture.n_classes)
    return marked_by_subject(fit, cohort, table.assign(assigned=table["class"] == likeliest))


def random_effects(
    fit: Result, visits: Subjects | None = None, **options: Unpack[Options]
) -> pd.DataFrame:
    """The conditional mean of each subject's random effects.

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
        ``id``, ``effect``, ``estimate``, ``lower``, ``upper`` and ``extrapolated``.
    """
    mixture = mixture_of(fit)
    if not mixture.model.links or not mixture.random_effects:
        raise ModelError("This model has no random effects.")
    cohort, rows = all_data(fit, visits)
    means = evaluate(fit, Quantity(_random_effects), rows, options)
    table = tidy(pd.DataFrame({"id": cohort.ids}), "estimate", means, effect=mixture.random_effects)
    return marked_by_subject(fit, cohort, table)


def mean_effects(engine: Engine, components: Components) -> Array:
    """``E[u]`` over some components, on the natural scale: ``[effect, 1, row]``."""
    effects = engine.random_effects(components.position).mean
    return components.mean(effects) / engine.convention.unit


def _random_effects(engine: Engine) -> Array:
    return mean_effects(engine, engine.given_data())
