"""What the change point model learns from a cohort: its frozen formulas, and its scales."""

import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.data.formulas import Design, check_independent, with_intercept
from jmjax.data.outcomes import ONSET
from jmjax.errors import ModelError
from jmjax.hazards import Weibull
from jmjax.models.changepoint.description import ChangePointModel
from jmjax.models.description import match_transitions
from jmjax.models.markers import MarkerFacts, learn_markers, model_scores
from jmjax.models.transitions import Transition, TransitionFacts, check_log_scale, episodes_of
from jmjax.parameters import whitening

LOG_SD_BY_SHAPE = 1.1  # a log-normal of this sd over a Weibull's shape looks much like it


class ChangePointFacts(MarkerFacts):
    """`span` is the visit times' spread, and `log_onset` the rough median and sd of log onset."""

    hazards: dict[str, TransitionFacts]
    whiten: dict[str, np.ndarray]
    span: np.ndarray
    log_onset: np.ndarray


def subject_formulas(model: ChangePointModel) -> dict[str, str]:
    """The formulas of a subject, by the key of their design."""
    formulas = {"changepoint": model.changepoint, "onset": model.onset}
    return formulas | {"cure": model.cure} if model.cure else formulas


def learn(
    model: ChangePointModel, cohort: Cohort
) -> tuple[ChangePointModel, dict[str, Design], ChangePointFacts]:
    """Choose any link, freeze the formulas on a cohort, and take the parameters' scales from it."""
    outcome = cohort.columns.outcome
    if outcome is None or ONSET not in outcome.transitions:
        raise ModelError("A change point model needs an outcome with a cause called 'onset'.")
    match_transitions(list(model.transitions), outcome.transitions)
    check_log_scale(cohort, ONSET)
    model, of_markers = learn_markers(model, cohort)
    scores = model_scores(model, cohort)

    visits, subjects = cohort.visit_source(scores.visit), cohort.subject_source
    formulas = {f"trajectory{k}": (x, visits) for k, x in model.coefficient_formulas.items()}
    formulas |= {key: (formula, subjects) for key, formula in subject_formulas(model).items()}
    designs, matrices, whiten = {}, {}, {}
    for key, (formula, source) in formulas.items():
        designs[key], matrices[key] = Design.learn(with_intercept(formula), source)
        whiten[key] = whitening(check_independent(matrices[key], designs[key].names, key))

    b_1 = (scores.time - model.origin) / model.unit
    line = np.vstack([matrices["trajectory0"], matrices["trajectory1"] * b_1])
    slope_terms = [f"{term}:time" for term in designs["trajectory1"].names]
    line_terms = [*designs["trajectory0"].names, *slope_terms]
    whiten["line"] = whitening(check_independent(line, line_terms, "the trajectory"))
    span = scores.time.std()
    whiten["random"] = _random_whitening(model, b_1, span)

    median, sd = _rough_log_onset(cohort)
    # Two change points and, in the second row, one of the cured.
    typical_states = np.array([[median - sd, median + sd, 0], [0, 0, 1]])
    if not model.cure:
        typical_states = typical_states[:1, :2]
    hazards = {}
    for name, hazard in model.proportional_hazards.items():
        states = typical_states if hazard.changepoint else None
        hazards[name], own_designs = Transition.learn(name, hazard, cohort, states)
        designs |= own_designs
    facts: ChangePointFacts = {
        **of_markers,
        "hazards": hazards,
        "whiten": whiten,
        "span": np.asarray(span),
        "log_onset": np.array([median, sd]),
    }
    return model, designs, facts


def _random_whitening(model: ChangePointModel, b_1: np.ndarray, span: float) -> np.ndarray:
    """Of the b_k that have a random effect. Those after the change point are only scaled."""
    random = list(model.random or ())
    sizes = np.array([1, np.sqrt(np.mean(b_1**2)), *(span**power for power in model.powers)])
    whiten = np.diag(1 / sizes[random])
    if random[:2] == [0, 1]:
        both = np.vstack([np.ones_like(b_1), b_1])
        whiten[:2, :2] = whitening(both @ both.T / len(b_1))
    return whiten


def _rough_log_onset(cohort: Cohort) -> tuple[float, float]:
    """The median and standard deviation of log onset, from a rough Weibull."""
    weibull = Weibull().learn(episodes_of(cohort, ONSET))
    log_shape, level = weibull["rough"]
    shape = np.exp(log_shape)
    return weibull["centre"] + (np.log(np.log(2)) - level) / shape, LOG_SD_BY_SHAPE / shape
