"""The report's sections, as HTML. All text passes through `escape`."""

import base64
import io
from collections.abc import Iterable
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jmjax import checks, predictions
from jmjax.data.cohort import Cohort
from jmjax.errors import InputError, quiet
from jmjax.files import write_atomically
from jmjax.predictions.intervals import mixture_of
from jmjax.report import figures
from jmjax.report.words import in_words
from jmjax.results.base import Result, formatted
from jmjax.results.classes import Classification
from jmjax.results.fit import Fit

MOST_SIMULATED = 200_000  # subjects, over all the replicates of the predictive check


def write_report(
    fit: Result,
    path: str | PathLike[str],
    cohort: Cohort | None = None,
    profile: dict[str, Any] | None = None,
) -> None:
    """Write a page with the flow, model, estimates, convergence, curves, classes and checks.

    Curves are for one `profile` of covariates, by default the cohort's typical subject. A loaded
    model needs its `cohort` for the fit checks, and that or a `profile` for the curves. The page
    names no subject.
    """
    with quiet():  # the page states any problem
        mixture = mixture_of(fit)
        cohort = fit.cohort if cohort is None else fit.own_cohort(cohort)
        profile = (figures.typical_profile(mixture, cohort) if cohort else {}) | (profile or {})
        sections = {
            "Participants": _paragraphs(fit.sample.describe()) + _table(fit.sample.flow),
            "Model": _paragraphs(in_words(mixture)),
            "Estimates": _estimates(fit),
            "Convergence": _convergence(fit),
            **(
                _from_estimates(fit, cohort, profile)
                if fit.converged or not isinstance(fit, Fit)
                else {}
            ),
        }
    title, style = escape(fit.model.title), Path(__file__).with_name("style.css").read_text()
    problems = "".join(f'<p class="problem">{escape(problem)}</p>' for problem in fit.problems)
    body = "".join(f"<h2>{name}</h2>{content}" for name, content in sections.items() if content)
    page = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{style}</style></head><body><h1>{title}</h1>"
        f"{_paragraphs(fit.headline())}{problems}{body}</body></html>"
    )
    write_atomically(path, page.encode())


def _estimates(fit: Result) -> str:
    notes = [note for note in fit.notes if note not in fit.problems]
    content = _paragraphs(["With 95% intervals."]) + _table(fit.summary()) + _paragraphs(notes)
    ratios = predictions.hazard_ratios(fit)
    if len(ratios):
        content += _table(ratios.set_axis(ratios.pop("transition") + ": " + ratios.pop("term")))
    return content


def _convergence(fit: Any) -> str:
    if not isinstance(fit, Fit):
        return _paragraphs([*fit.headline(), "The priors' medians and 95% ranges:"]) + _table(
            fit.priors
        )
    if not len(fit.starts):
        return _paragraphs(fit.headline()[1:])
    step, change, distance = fit.criteria
    criteria = (
        f"At the end, the last step's sum of squares was {step:.1g}, its change in log-likelihood "
        f"{change:.1g}, and g'H⁻¹g {distance:.1g}. Each must be under 0.0001."
    )
    checked = [
        f"Twice the quadrature nodes change the log-likelihood by {fit.quadrature_error:.1g}."
    ]
    modes = fit.starts.groupby("mode").agg(
        loglik=("loglik", "first"), starts=("mode", "size"), converged=("converged", "all")
    )
    modes = modes.assign(loglik=modes["loglik"].map("{:.3f}".format)).rename(index="Mode {}".format)
    return _paragraphs([criteria, *checked * fit.mixture.refinable]) + _table(modes.head(10))


def _from_estimates(fit: Result, cohort: Cohort | None, profile: dict[str, Any]) -> dict[str, str]:
    times = np.linspace(*fit.sample.time_range, 61)
    who = ", ".join(
        f"{k} = {x:.4g}" if isinstance(x, float) else f"{k} = {x}"
        for k, x in profile.items()
        if not callable(x)
    )
    intro = _paragraphs([f"For a subject with {who}. Bands are 95% intervals."] if who else [])
    curves, hazards = (
        _figures(x(fit, profile, times)) for x in (figures.score_figures, figures.event_figures)
    )
    return {
        "Score curves": curves and intro + curves,
        "Hazards and incidence": hazards and intro + hazards,
        "Classes": _classes(fit, cohort),
        "Fit checks": _checks(fit, cohort) if cohort else _paragraphs(["These need the cohort."]),
    }


def _classes(fit: Result, cohort: Cohort | None) -> str:
    found, count = getattr(fit, "classification", None), fit.mixture.n_classes
    if found is None and cohort and count > 1:
        chances = predictions.classes(fit, cohort, intervals=None, draws=100)["probability"]
        weights = cohort.likelihood_weights
        found = Classification.of(chances.to_numpy().reshape(-1, count), weights)
    if found is None:
        return ""
    text = (
        "Subjects are assigned to their most probable class; the last columns give their mean "
        f"probability of each class. The entropy is {found.entropy:.2f}, where 1 is certainty."
    )
    return _paragraphs([text]) + _table(found.table.rename(index="Class {}".format))


def _checks(fit: Result, cohort: Cohort) -> str:
    content, mixture = _figures(figures.residual_figures(fit, cohort)), fit.mixture
    replicates = min(100, MOST_SIMULATED // len(cohort))
    if replicates >= 20:
        try:
            table = _table(checks.predictive(fit, cohort, replicates, progress=False))
        except InputError as error:
            table = _paragraphs([f"They could not be simulated: {error}"])
        content += (
            _paragraphs([f"The cohort, beside {replicates} like it simulated from the model:"])
            + table
        )
    if isinstance(fit, Fit) and mixture.exits and mixture.model.links and mixture.random_effects:
        text = (
            "Score test that the hazards do not depend on the random effects, as the model "
            "assumes. It rejects too often if some of those effects are barely identified:"
        )
        content += _paragraphs([text]) + _table(checks.conditional_independence(fit, cohort))
    return content


def _paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)


def _table(table: pd.DataFrame) -> str:
    return f'<div class="table">{formatted(table).to_html(index_names=False, border=0)}</div>'


def _figures(drawn: Iterable[figures.Figure]) -> str:
    from matplotlib.figure import Figure

    parts = []
    try:
        for caption, draw in drawn:
            figure, image = Figure(figsize=(5.4, 3.6), dpi=150, layout="constrained"), io.BytesIO()
            draw(ax=figure.subplots())
            figure.savefig(image, format="png", metadata={"Software": None})
            source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
            text = escape(caption)
            parts.append(
                f'<figure><figcaption>{text}</figcaption><img alt="{text}" src="{source}"></figure>'
            )
    except InputError as error:
        parts.append(_paragraphs([f"A figure could not be drawn: {error}"]))
    return f'<div class="figures">{"".join(parts)}</div>' if parts else ""
