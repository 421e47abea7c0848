"""A model, in sentences."""

from typing import Any

from jmjax import hazards, links
from jmjax.data.outcomes import entry_column
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.mixture import Mixture

LINKS: dict[type, str] = {
    links.Identity: "is modelled on its own scale",
    links.Linear: "is rescaled linearly",
    links.Beta: "is transformed by a Beta distribution function",
    links.Splines: "is transformed by I-splines",
}
BASELINES: dict[type, str] = {
    hazards.Weibull: "Weibull",
    hazards.Piecewise: "piecewise constant",
    hazards.Splines: "cubic M-spline",
}
CLASSES = {
    "specific": "one for each class",
    "proportional": "proportional between classes",
    "common": "the same in every class",
}


def in_words(mixture: Mixture) -> list[str]:
    """One sentence or two for each part of the model."""
    model, constants = mixture.model, mixture.constants
    parts = _changepoint(model) if isinstance(model, ChangePointModel) else _classes(mixture)
    for name, link in model.links.items():
        kind = LINKS.get(type(link), f"has the link {link}")
        parts.append(f"{name} {kind}{_knots(constants['links'][name])}.")
    for name, hazard in model.hazards.items():
        several = mixture.n_classes > 1
        kind = BASELINES.get(type(hazard), type(hazard).__name__)
        parts.append(
            f"The hazard of {name.replace('_', ' ')} has a {kind} baseline"
            + " in time since onset" * hazard.semi_markov
            + _knots(constants["hazards"][name]["baseline"])
            + f", {CLASSES[hazard.classes]}" * several
            + f". Its covariates: {_terms(hazard.covariates)}"
            + f"; by class: {hazard.by_class}" * (hazard.by_class != "1")
            + "; and the log of the change point" * hazard.changepoint
            + "."
        )
    if mixture.illness_death:
        parts.append("Onset is known only between visits, and may have gone unseen before death.")
    elif len(mixture.exits) == 1:
        parts.append("No other cause competes: death counts as censoring, and risks ignore it.")
    if entry := entry_column(mixture.columns.outcome):
        parts.append(f"The likelihood is conditional on being free of events at entry ({entry}).")
    return parts


def _changepoint(model: Any) -> list[str]:
    after = "another line" if model.degree == 1 else f"a polynomial of degree {model.degree}"
    covariates = "; ".join(f"{k}: {_terms(x)}" for k, x in model.trajectory.items())
    return [
        f"Scores follow a line until each subject's own change point, and {after} after it. "
        f"Coefficient 0 is the level at time {model.origin:g}, 1 is the slope over {model.unit:g} "
        "units of time, and the others belong to the time since the change point.",
        f"Covariates by coefficient: {covariates}. Random effects are on: "
        f"{', '.join(map(str, model.random)) or 'none'}.",
        f"The change point is log-normal. Its covariates: {_terms(model.changepoint)}.",
        f"Onset is log-normal given the change point. Its covariates: {_terms(model.onset)}.",
        *(
            [f"Some never have either. Covariates of their odds: {_terms(model.cure)}."]
            if model.cure
            else []
        ),
    ]


def _classes(mixture: Mixture) -> list[str]:
    model, parts = mixture.model, []
    if model.classes > 1:
        parts.append(
            f"Each subject is in one of {model.classes} unseen classes, given which scores and "
            f"events are independent. Covariates of membership: {_terms(model.membership)}."
        )
    if model.links:
        parts.append(
            f"Scores measure one latent process. Its terms by class: {_terms(model.by_class)}"
            f"{', and a knot at an estimated time' * bool(model.knot)}. Its common terms: "
            f"{_terms(model.common)}. Random effects are on: "
            f"{', '.join(mixture.random_effects) or 'none'}"
            f"{', with a covariance scaled by class' * model.class_variance}."
        )
    if model.contrasts != "1":
        parts.append(f"Effects that differ between markers: {model.contrasts}.")
    return parts


def _terms(formula: str) -> str:
    return "none" if formula == "1" else formula


def _knots(constants: dict) -> str:
    return (
        f", with knots at {', '.join(f'{x:.4g}' for x in constants['knots'])}"
        if "knots" in constants
        else ""
    )
