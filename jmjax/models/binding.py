"""From a description and a cohort to a mixture."""

from collections.abc import Iterator

import numpy as np

from jmjax.data.codes import codes_among, refuse_codes
from jmjax.data.cohort import Cohort, Scores
from jmjax.data.columns import numbers
from jmjax.data.time_scales import check_entry_not_forgotten
from jmjax.errors import DataError, ModelError
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.changepoint.mixture import ChangePoint
from jmjax.models.latent_class import LatentClassModel
from jmjax.models.latent_class.mixture import LatentClass
from jmjax.models.markers import model_scores
from jmjax.models.mixture import Mixture

Model = ChangePointModel | LatentClassModel
MIXTURES: dict[type, type[ChangePoint | LatentClass]] = {
    ChangePointModel: ChangePoint,
    LatentClassModel: LatentClass,
}


def bind(model: Model, cohort: Cohort) -> Mixture:
    """Check a model against a cohort, and learn from it all but the estimates."""
    mixture = learn(model, cohort)
    check_values(mixture, cohort)
    outcome = mixture.columns.outcome
    if outcome is not None and outcome.entry is None and cohort.events is not None:
        check_entry_not_forgotten(cohort.times, cohort.owner, cohort.events)
    return mixture


def learn(model: Model, cohort: Cohort) -> Mixture:
    """`bind` without its checks on the data, for a cohort that was made up."""
    if type(model) not in MIXTURES:
        raise ModelError(
            f"Expected a ChangePointModel or a LatentClassModel, not {type(model).__name__}."
        )
    check_cohort(cohort)
    if isinstance(model, ChangePointModel):
        return ChangePoint.learn(model, cohort)
    return LatentClass.learn(model, cohort)


def check_values(mixture: Mixture, cohort: Cohort) -> None:
    """Refuse codes for missing among the model's scores and covariates."""
    genuine = {**mixture.columns.genuine, **cohort.columns.genuine}
    scores = model_scores(mixture.model, cohort)
    for name, values, subject in measured_values(mixture, cohort, scores):
        refuse_codes(name, values, cohort.ids[subject], genuine, codes_among(values))


def measured_values(
    mixture: Mixture, cohort: Cohort, scores: Scores
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The name and the values of each marker and numeric covariate, and whose each value is."""
    for number, marker in enumerate(mixture.model.links):
        own = scores.marker == number
        yield marker, scores.value[own], scores.subject[own]
    for name in sorted(mixture.numeric_covariates):
        column, subject = cohort.as_modelled(name, scores)
        yield name, numbers(column, cohort.ids[subject]), subject


def check_cohort(cohort: object) -> None:
    """Refuse a bare table."""
    if not isinstance(cohort, Cohort):
        raise DataError(
            f"Expected a jm.Cohort, not {type(cohort).__name__}: wrap the table in one."
        )
