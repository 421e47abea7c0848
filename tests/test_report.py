import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jmjax as jm
from jmjax.report import figures


@pytest.fixture(scope="module")
def subjects():
    """Nobody in the group with `spared` 1 has an event."""
    random = np.random.default_rng(0)
    spared = np.arange(200) % 4 == 0
    onset = np.where(spared, np.inf, 10 * random.weibull(2, 200))
    return pd.DataFrame(
        {
            "spared": spared.astype(int),
            "x": random.integers(2, size=200),
            "end": np.minimum(onset, 12),
            "status": (onset < 12).astype(int),
            "w": random.uniform(20, 200, 200),
        }
    )


def report(path, subjects, covariates, fixed=None, **weights):
    cohort = jm.Cohort(subjects=subjects, outcome=jm.RightCensored("end", "status"), **weights)
    model = jm.LatentClassModel(hazards={"onset": jm.hazards.Weibull(covariates)})
    jm.write_report(jm.fit(model, cohort, fixed=fixed), path / "report.html")
    return (path / "report.html").read_text(encoding="utf-8")


def cells(page, row):
    after_heading = page.split(f"<th>{row}</th>")[1]
    return re.findall("<td>(.*)</td>", after_heading.split("</tr>")[0])


def test_a_group_without_events_gets_no_hazard_ratio(subjects, tmp_path):
    with pytest.warns(jm.FitWarning, match="flat in onset.spared"):
        page = report(tmp_path, subjects, "spared + x", fixed={"onset.x": np.log(2)})
    assert cells(page, "onset.spared")[-1] == "not identified"
    assert cells(page, "onset: spared") == ["", "", "", "not identified"]
    assert cells(page, "onset: x") == ["2", "", "", "fixed"]


def test_weighted_figures_are_told_from_unweighted_ones(subjects, tmp_path):
    page = report(tmp_path, subjects, "x", weights="w")
    assert "are unweighted" in page and "need not be whole" in page
    weighted_events = subjects["w"] @ subjects["status"] / subjects["w"].mean()
    assert float(cells(page, "onset: events")[0]) == pytest.approx(weighted_events, rel=1e-3)
    assert "weighted" not in report(tmp_path, subjects, "x")


def test_incidence_starts_where_every_class_has_been_seen():
    """The class with high scores enters from age 60, and the other only from 72.5."""
    random = np.random.default_rng(0)
    is_late = np.arange(200) % 2 == 0
    entry = np.where(is_late, 72.5, 60) + np.linspace(0, 8, 200)
    onset = entry + random.exponential(15, 200)
    visits = pd.DataFrame(
        {
            "id": range(200),
            "age": entry,
            "score": random.normal(np.where(is_late, 0, 20)),
            "entry": entry,
            "end": np.minimum(onset, 95),
            "status": onset < 95,
        }
    )
    outcome = jm.RightCensored("end", "status", "entry")
    cohort = jm.Cohort(visits, id="id", time="age", outcome=outcome)
    hazards = {"onset": jm.hazards.Weibull(classes="proportional")}
    model = jm.LatentClassModel("score", classes=2, random="0", hazards=hazards)
    fit = jm.fit(model, cohort, starts=2)

    *_, incidence = figures.event_figures(fit, {}, np.linspace(60, 95, 36))
    assert incidence.caption.startswith("Incidence of onset from 73,")
    ax = Figure().subplots()
    incidence.draw(ax=ax)
    curves, labels = ax.get_legend_handles_labels()
    assert len(labels) == 2 and not any("extrapolated" in label for label in labels)
    for curve in curves:
        assert curve.get_xydata()[0] == pytest.approx([73, 0])
