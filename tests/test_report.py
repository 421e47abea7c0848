import re

import numpy as np
import pandas as pd
import pytest

import jmjax as jm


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
