"""From what version 1 holds to what version 2 does."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from jmjax.data.codes import Range
from jmjax.data.formulas import Design
from jmjax.results.saving import encoding
from jmjax.results.saving.draws import SavedDraws, scale_marks
from jmjax.results.saving.encoding import Decoder, Fields
from jmjax.results.saving.fits import Optimum, SavedOptimum
from jmjax.results.saving.version1.formulas import upgraded, upgraded_formula
from jmjax.results.saving.version1.scale import FirstScale
from jmjax.results.seen import HEALTHY, ILL, Seen
from jmjax.results.uncertainty import EDGE_QUANTILES, Estimates, root_of

PAST_THE_START = 2.0  # in units of theta
FORMULA_FIELDS = {
    *("by_class", "common", "random", "contrasts", "membership"),
    *("trajectory", "changepoint", "onset", "cure", "covariates"),
}


def built(kind: str, fields: Fields) -> object:
    """A record of version 1, as today's."""
    if kind in ("Rival", "Chain"):
        return fields
    if kind == "Design":
        return upgraded(Design(**fields))
    if kind == "Sample":
        fields = _sample(fields)
    elif kind.endswith("Model") or kind.startswith("hazards."):
        fields = fields | {name: _formulas(fields[name]) for name in FORMULA_FIELDS & fields.keys()}
    return encoding.built(kind, fields)


def upgraded_content(
    archive: zipfile.ZipFile, document: Fields, content: Fields, constraints: Mapping[str, str]
) -> Fields:
    """A fit's or a posterior's `content`, with natural parameters in place of theta."""
    as_written = Decoder(archive, lambda kind, fields: {"type": kind, **fields})
    estimates = as_written.fields(document["estimates"])
    ranges = {name: constraints[name] for name in estimates}
    scale = FirstScale(as_written.fields(document["mixture"]), ranges)
    if document["kind"] == "Fit":
        return _fit(content, scale, np.array(list(estimates.values()), float))
    return _posterior(content, scale)


def _sample(fields: Fields) -> Fields:
    """Version 1 kept one range of all the times, and took every weight as a count."""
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


def _formulas(value: object) -> object:
    """Formulas were Python, and some meant other things than they do in R."""
    if isinstance(value, dict):
        return {key: upgraded_formula(formula) for key, formula in value.items()}
    return upgraded_formula(value) if isinstance(value, str) else value


def _fit(content: Fields, scale: FirstScale, values: np.ndarray) -> Fields:
    """What the data would have said of the weights and of the flat directions is not known."""
    theta = content.pop("theta")
    covariance = content.pop("theta_covariance")
    flat = content.pop("flat_directions")
    rivals = content.pop("rivals")

    # Theta is 0 at the crude start, so these steps undo any running away, and more.
    steps = (np.abs(theta @ flat) + PAST_THE_START)[:, None] * flat.T
    optimum = Optimum(
        theta=theta,
        covariance_root=root_of(covariance),
        flat_directions=flat,
        flat_edges=np.stack([np.vstack([steps, -steps])] * len(EDGE_QUANTILES)),
        rival_thetas=[rival["theta"] for rival in rivals],
    )
    _, jacobian = scale.describe(theta)
    estimates = Estimates.of(
        values, jacobian, covariance, flat, scale.constraints, content["fixed"]
    )

    content["optimum"] = SavedOptimum.of(scale, optimum, estimates)
    content["rival_logliks"] = [rival["loglik"] for rival in rivals]
    content["effective_parameters"] = float(len(theta) - len(content["fixed"]))
    if content["sample"].weighting == "counts" and content["errors"] == "sandwich":
        content["sample"] = replace(content["sample"], weighting="sampling")
        content["effective_parameters"] = np.nan
    return content


def _posterior(content: Fields, scale: FirstScale) -> Fields:
    thetas = content.pop("theta_draws")
    values = np.stack([scale.values(chain) for chain in thetas])
    content["draws"] = SavedDraws.of(scale, thetas, values)
    content["unstretched_draws"] = None
    content["classes_in_fit"] = ()
    content["n_switched"] = 0
    content["sampler"] = {
        "scale_marks": scale_marks(scale),
        "chains": content.pop("chains"),
        "reference": content.pop("reference"),
        "peaks": None,
        "position_kinds": {},
    }
    return content
