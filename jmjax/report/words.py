"""A model, in sentences."""

import numpy as np

from jmjax import hazards, links
from jmjax.data.outcomes import entry_column
from jmjax.links.base import LinkFacts
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.latent_class import LatentClassModel
from jmjax.models.mixture import Mixture
from jmjax.models.transitions import Transition
from jmjax.results.links_in_words import directions

LINKS: dict[type[links.Link], str] = {
    links.Identity: "is modelled on its own scale",
    links.Linear: "is rescaled linearly",
    links.Beta: "is transformed by a Beta distribution function",
    links.Splines: "is transformed by I-splines",
    links.Ordinal: "is ordinal, with a threshold between each two levels",
}
BASELINES: dict[type[hazards.Hazard], str] = {
    hazards.Weibull: "Weibull",
    hazards.Piecewise: "piecewise constant",
    hazards.Splines: "cubic M-spline",
}
SERIAL = {
    "brownian": "The process also wanders within each subject, as a Brownian motion.",
    "autoregressive": "The process also fluctuates within each subject, autoregressively.",
}
CLASSES = {
    "specific": "one for each class",
    "proportional": "proportional between classes",
    "common": "the same in every class",
}


def in_words(mixture: Mixture) -> list[str]:
    """Describe a model for the report.

    Parameters
    ----------
    mixture
        The model, with the knots that it learnt.

    Returns
    -------
    list of str
        One sentence or two for each part of the model.
    """
    if mixture.has_changepoint:
        parts = _changepoint(mixture.model)
    else:
        parts = _classes(mixture.model)
        parts += _latent_process(mixture)

    measurement = mixture.measurement
    for name, link in measurement.links.items():
        kind = LINKS.get(type(link.continuous), f"has the link {link.continuous}")
        knots = measurement.facts[name].get("knots")
        coarseness = _coarseness(link, measurement.facts[name])
        parts.append(f"{name} {kind}{_knots(knots)}.{coarseness}")
    if len(measurement.links) > 1:
        parts.append(f"{directions(mixture)}.")
    if measurement.serial_kind:
        parts.append(SERIAL[measurement.serial_kind])
    parts += [_hazard(transition) for transition in mixture.transitions.values()]

    if mixture.illness_death:
        parts.append("Onset is known only between visits, and may have gone unseen before death.")
    elif len(mixture.exits) == 1:
        parts.append("No other cause competes: death counts as censoring, and risks ignore it.")
    if entry := entry_column(mixture.columns.outcome):
        parts.append(f"The likelihood is conditional on being free of events at entry ({entry}).")
    return parts


def _changepoint(model: ChangePointModel) -> list[str]:
    after = "another line" if model.degree == 1 else f"a polynomial of degree {model.degree}"
    formulas = model.coefficient_formulas.items()
    covariates = "; ".join(f"{number}: {_terms(formula)}" for number, formula in formulas)
    random = ", ".join(map(str, model.random or ())) or "none"
    parts = [
        f"Scores follow a line until each subject's own change point, and {after} after it. "
        f"Coefficient 0 is the level at time {model.origin:g}, 1 is the slope over {model.unit:g} "
        "units of time, and the others belong to the time since the change point.",
        f"Covariates by coefficient: {covariates}. Random effects are on: {random}.",
        f"The change point is log-normal. Its covariates: {_terms(model.changepoint)}.",
        f"Onset is log-normal given the change point. Its covariates: {_terms(model.onset)}.",
    ]
    if model.cure:
        parts.append(f"Some never have either. Covariates of their odds: {_terms(model.cure)}.")
    return parts


def _classes(model: LatentClassModel) -> list[str]:
    if model.classes == 1:
        return []
    return [
        f"Each subject is in one of {model.classes} unseen classes, given which scores and "
        f"events are independent. Covariates of membership: {_terms(model.membership)}."
    ]


def _latent_process(mixture: Mixture) -> list[str]:
    model: LatentClassModel = mixture.model
    if not model.links:
        return []
    by_class = _terms(model.by_class)
    if model.knot:
        by_class += ", and a knot at an estimated time"
    random = ", ".join(mixture.random_effects) or "none"
    if model.class_variance:
        random += ", with a covariance scaled by class"
    parts = [
        f"Scores measure one latent process. Its terms by class: {by_class}. "
        f"Its common terms: {_terms(model.common)}. Random effects are on: {random}."
    ]
    if model.contrasts != "1":
        parts.append(f"Effects that differ between markers: {model.contrasts}.")
    return parts


def _coarseness(link: links.Link, facts: LinkFacts) -> str:
    if isinstance(link, links.Ordinal):
        if named := link.named_levels:
            listed = [f"{named[int(place)]} ({place:g})" for place in facts["levels"]]
            return f" Its levels, with what each counts in a mean: {', '.join(listed)}."
        return f" Its levels: {', '.join(f'{level:g}' for level in facts['levels'])}."
    if isinstance(link, links.Rounded):
        return " Its scores are rounded, and the lowest and highest stand for all beyond them."
    if not isinstance(link, links.Censored):
        return ""
    ends = " or ".join(f"{end:g}" for end in (link.low, link.high) if end is not None)
    rounding = ", and for all that round to it" if link.step else ""
    return f" A score of {ends} stands for all at or beyond it{rounding}."


def _hazard(transition: Transition) -> str:
    hazard = transition.hazard
    kind = BASELINES.get(type(hazard), type(hazard).__name__)
    baseline = f"a {kind} baseline"
    if hazard.semi_markov:
        baseline += " in time since onset"
    baseline += _knots(transition.facts["baseline"].get("knots"))
    if transition.n_classes > 1:
        baseline += f", {CLASSES[hazard.classes]}"

    covariates = _terms(hazard.covariates)
    if hazard.by_class != "1":
        covariates += f"; by class: {hazard.by_class}"
    if hazard.changepoint:
        covariates += "; and the log of the change point"

    name = transition.name.replace("_", " ")
    return f"The hazard of {name} has {baseline}. Its covariates: {covariates}."


def _terms(formula: str) -> str:
    return "none" if formula == "1" else formula


def _knots(knots: np.ndarray | None) -> str:
    if knots is None:
        return ""
    positions = ", ".join(f"{knot:.4g}" for knot in knots)
    return f", with knots at {positions}"
