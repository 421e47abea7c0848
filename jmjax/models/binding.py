"""From a description and a cohort to a mixture."""

from jmjax.data.cohort import Cohort
from jmjax.errors import DataError, ModelError
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.changepoint.mixture import ChangePoint
from jmjax.models.latent_class import LatentClassModel
from jmjax.models.latent_class.mixture import LatentClass
from jmjax.models.mixture import Mixture

Model = ChangePointModel | LatentClassModel
MIXTURES: dict[type, type[ChangePoint | LatentClass]] = {
    ChangePointModel: ChangePoint,
    LatentClassModel: LatentClass,
}


def bind(model: Model, cohort: Cohort) -> Mixture:
    """Check a model against a cohort, and learn from it all but the estimates."""
    if type(model) not in MIXTURES:
        raise ModelError(
            f"Expected a ChangePointModel or a LatentClassModel, not {type(model).__name__}."
        )
    check_cohort(cohort)
    return MIXTURES[type(model)].learn(model, cohort)


def check_cohort(cohort: object) -> None:
    """Refuse a bare table."""
    if not isinstance(cohort, Cohort):
        raise DataError(
            f"Expected a jm.Cohort, not {type(cohort).__name__}: wrap the table in one."
        )
