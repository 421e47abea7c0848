"""What each section of the report says."""

from collections.abc import Iterable, Mapping
from os import PathLike

import numpy as np
import pandas as pd

from jmjax import checks, predictions
from jmjax.bayes.posterior import Posterior
from jmjax.data.cohort import Cohort
from jmjax.errors import InputError, quiet
from jmjax.files import write_atomically
from jmjax.optimize.objective import THRESHOLDS
from jmjax.predictions.intervals import mixture_of
from jmjax.report import figures, markup
from jmjax.report.words import in_words
from jmjax.results.base import Result
from jmjax.results.classes import Classification
from jmjax.results.fit import Fit

# The predictive check shrinks as the cohort grows, and is left out if too little remains.
MOST_SIMULATED = 200_000  # subjects, over all its replicates
MOST_REPLICATES = 100
LEAST_REPLICATES = 20

MOST_MODES = 10  # rows in the table of optima
CLASS_DRAWS = 100  # of a posterior, for the subjects' class probabilities
N_TIMES = 61  # points on a curve
NOT_IDENTIFIED = "not identified"


def write_report(
    fit: Result,
    path: str | PathLike[str],
    cohort: Cohort | None = None,
    profile: Mapping[str, object] | None = None,
) -> None:
    """Write a page with the flow, model, estimates, convergence, curves, classes and checks.

    The page is one HTML file that needs no other, and it names no subject.

    Parameters
    ----------
    fit
        A fit or posterior. A fit that did not converge gets no curves, classes or checks.
    path
        The file to write.
    cohort
        The one that was fitted. A loaded model needs it for the fit checks, and needs it or a
        `profile` for the curves.
    profile
        Covariates' values by name, for the curves. By default, the cohort's typical subject.
    """
    with quiet():  # the page states any problem
        mixture = mixture_of(fit)
        cohort = fit.cohort if cohort is None else fit.own_cohort(cohort)
        covariates = figures.typical_profile(mixture, cohort) if cohort else {}
        covariates.update(profile or {})

        sections = {
            "Participants": _participants(fit),
            "Model": markup.paragraphs(in_words(mixture)),
            "Estimates": _estimates(fit) + _hazard_ratios(fit),
            "Convergence": _convergence(fit),
        }
        if fit.converged or not isinstance(fit, Fit):
            times = np.linspace(*fit.sample.time_range, N_TIMES)
            score_figures = figures.score_figures(fit, covariates, times)
            event_figures = figures.event_figures(fit, covariates, times)
            sections["Score curves"] = _curves(fit, score_figures, covariates)
            sections["Hazards and incidence"] = _curves(fit, event_figures, covariates)
            sections["Classes"] = _classes(fit, cohort)
            sections["Fit checks"] = _checks(fit, cohort)
    page = markup.page(
        title=fit.model.title, headline=fit.headline(), problems=fit.problems, sections=sections
    )
    write_atomically(path, page.encode())


def _participants(fit: Result) -> str:
    content = markup.paragraphs(fit.sample.describe())
    if fit.sample.weighting != "none":
        content += markup.paragraph(
            "The numbers of subjects, scores and events in this section are unweighted."
        )
    return content + markup.table(fit.sample.flow)


def _estimates(fit: Result) -> str:
    table = fit.summary()
    table = _with_remarks(table, [_remark(fit, name) for name in table.index])
    notes = [note for note in fit.notes if note not in fit.problems]
    return markup.paragraph("With 95% intervals.") + markup.table(table) + markup.paragraphs(notes)


def _hazard_ratios(fit: Result) -> str:
    ratios = predictions.hazard_ratios(fit)
    if not len(ratios):
        return ""
    transition = ratios.pop("transition")
    term = ratios.pop("term")
    remarks = [_remark(fit, name) for name in transition + "." + term]
    # Such a ratio, often in the millions, tells only where the search stopped.
    is_arbitrary = [remark == NOT_IDENTIFIED for remark in remarks]
    ratios.loc[is_arbitrary, "hazard_ratio"] = np.nan

    table = _with_remarks(ratios, remarks).set_axis(transition + ": " + term)
    return markup.paragraph("Hazard ratios, with 95% intervals:") + markup.table(table)


def _remark(fit: Result, parameter: str) -> str:
    """Why a parameter has no interval, where the reason is its own."""
    if not isinstance(fit, Fit):
        return ""
    if parameter in fit.fixed:
        return "fixed"
    if fit.converged and parameter in fit.unidentified:
        return NOT_IDENTIFIED
    return ""


def _with_remarks(table: pd.DataFrame, remarks: list[str]) -> pd.DataFrame:
    return table.assign(note=remarks) if any(remarks) else table


def _convergence(fit: Result) -> str:
    if isinstance(fit, Posterior):
        texts = [*fit.headline(), "The priors' medians and 95% ranges:"]
        return markup.paragraphs(texts) + markup.table(fit.priors)
    if not isinstance(fit, Fit) or not len(fit.starts):
        return markup.paragraphs(fit.headline()[1:])

    criteria = fit.criteria
    content = markup.paragraph(
        f"At the end, the last step's sum of squares was {criteria.parameters:.2g}, its change in "
        f"log-likelihood {criteria.loglik:.2g}, and g'H⁻¹g {criteria.distance:.2g}. "
        f"None may exceed {max(THRESHOLDS):g}."
    )
    if fit.mixture.finer():
        content += markup.paragraph(
            f"A finer quadrature changes the log-likelihood by {fit.quadrature_error:.1g}."
        )

    modes = fit.starts.groupby("mode").agg(
        loglik=("loglik", "first"), starts=("mode", "size"), converged=("converged", "all")
    )
    modes["loglik"] = modes["loglik"].map("{:.3f}".format)
    return content + markup.table(modes.head(MOST_MODES).rename(index="Mode {}".format))


def _curves(fit: Result, drawn: Iterable[figures.Figure], covariates: Mapping[str, object]) -> str:
    content = markup.gallery(drawn)
    if not content:
        return ""
    values = [
        f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in covariates.items()
        if not callable(value)
    ]
    whose = f"For a subject with {', '.join(values)}. " if values else ""
    bands = "Bands are 95% intervals."
    if isinstance(fit, Fit) and fit.unidentified:
        bands += " A curve has none where it rests on a parameter that is not identified."
    return markup.paragraph(whose + bands) + content


def _classes(fit: Result, cohort: Cohort | None) -> str:
    classification = _classification(fit, cohort)
    if classification is None:
        return ""
    text = (
        "Subjects are assigned to their most probable class; the last columns give their mean "
        f"probability of each class. The entropy is {classification.entropy:.2f}, where 1 is "
        "certainty."
    )
    if fit.sample.weighting != "none":
        text += " All but the numbers assigned are weighted."
    return markup.paragraph(text) + markup.table(
        classification.table.rename(index="Class {}".format)
    )


def _classification(fit: Result, cohort: Cohort | None) -> Classification | None:
    """A fit keeps its own. A posterior's has to be worked out from the cohort."""
    if isinstance(fit, Fit) and fit.classification is not None:
        return fit.classification
    n_classes = fit.mixture.n_classes
    if not cohort or n_classes == 1:
        return None
    table = predictions.classes(fit, cohort, intervals=None, draws=CLASS_DRAWS)
    probabilities = table["probability"].to_numpy().reshape(-1, n_classes)
    return Classification.of(probabilities, cohort.likelihood_weights)


def _checks(fit: Result, cohort: Cohort | None) -> str:
    if not cohort:
        return markup.paragraph("These need the cohort.")
    residuals = markup.gallery(figures.residual_figures(fit, cohort))
    if fit.mixture.needs_nodes:
        residuals += markup.paragraph(
            "A score that is ordinal, rounded, or at a floor or ceiling has a randomised quantile "
            "residual, which is standard normal if the model holds."
        )
    return residuals + _predictive_check(fit, cohort) + _independence_test(fit, cohort)


def _predictive_check(fit: Result, cohort: Cohort) -> str:
    replicates = min(MOST_REPLICATES, MOST_SIMULATED // len(cohort))
    if replicates < LEAST_REPLICATES:
        return ""
    text = f"The cohort, beside {replicates} like it simulated from the model"
    if fit.sample.weighting == "sampling":
        text += ". Events and scores are weighted, so the counts need not be whole"
    try:
        table = markup.table(checks.predictive(fit, cohort, replicates, progress=False))
    except InputError as error:
        table = markup.paragraph(f"They could not be simulated: {error}")
    return markup.paragraph(f"{text}:") + table


def _independence_test(fit: Result, cohort: Cohort) -> str:
    mixture = fit.mixture
    has_both_parts = mixture.exits and mixture.model.links
    if not isinstance(fit, Fit) or not has_both_parts or not mixture.random_effects:
        return ""
    text = (
        "Score test that the hazards do not depend on the random effects, as the model "
        "assumes. It rejects too often if some of those effects are barely identified:"
    )
    return markup.paragraph(text) + markup.table(checks.conditional_independence(fit, cohort))
