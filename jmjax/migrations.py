"""Bringing what format 1 saved up to date. Each function takes the fields of one record."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jmjax.data.codes import Range
from jmjax.data.formulas import Design
from jmjax.data.formulas_v1 import upgraded, upgraded_formula
from jmjax.results.seen import HEALTHY, ILL, Seen
from jmjax.results.uncertainty import EDGE_QUANTILES

Fields = dict[str, Any]
PAST_THE_START = 2.0  # in units of theta
FORMULA_FIELDS = {
    *("by_class", "common", "random", "contrasts", "membership"),
    *("trajectory", "changepoint", "onset", "cure", "covariates"),
}


def _sample(fields: Fields) -> Fields:
    """Format 1 kept one range of all the times, and took every weight as a count."""
    times = Range(*fields["time_range"])
    visits = dict.fromkeys(fields["n_scores"], times)
    return fields | {
        "weighting": "none" if fields["total_weight"] == fields["n_subjects"] else "counts",
        "n_without_scores": 0,
        "n_cut_off": 0,
        "covariate_digest": None,
        "seen": Seen(values={}, categories={}, visits=visits, at_risk={HEALTHY: times, ILL: times}),
        "seen_by_class": (),
    }


def _fit(fields: Fields) -> Fields:
    """What the data would have said of the weights and of the flat directions is not known."""
    theta, flat, sample = fields["theta"], fields["flat_directions"].T, fields["sample"]
    n_counted = float(len(theta) - len(fields["fixed"]))
    if sample.weighting == "counts" and fields["errors"] == "sandwich":
        sample, n_counted = replace(sample, weighting="sampling"), np.nan
    # Theta is 0 at the crude start, so these steps undo any running away, and more.
    steps = (np.abs(flat @ theta) + PAST_THE_START)[:, None] * flat
    edges = np.stack([np.vstack([steps, -steps])] * len(EDGE_QUANTILES))
    return fields | {"sample": sample, "effective_parameters": n_counted, "saved_edges": edges}


def _design(fields: Fields) -> Fields:
    """Formulas were Python, and some meant other things than they do in R."""
    return vars(upgraded(Design(**fields)))


def _description(fields: Fields) -> Fields:
    """The same for the formulas that describe a model or a hazard."""

    def rewritten(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: upgraded_formula(formula) for key, formula in value.items()}
        return upgraded_formula(value) if isinstance(value, str) else value

    return fields | {name: rewritten(fields[name]) for name in FORMULA_FIELDS & fields.keys()}


FROM_VERSION_1: dict[str, Callable[[Fields], Fields]] = {
    "Sample": _sample,
    "Fit": _fit,
    "Design": _design,
    "ChangePointModel": _description,
    "LatentClassModel": _description,
    "hazards.Weibull": _description,
    "hazards.Piecewise": _description,
    "hazards.Splines": _description,
}
