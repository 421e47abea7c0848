"""The extensions go through simulation, fitting, NUTS, saving, predictions and the report."""

from dataclasses import replace

import numpy as np
import pytest

import jmjax as jm
from benchmarks.scenarios import SCENARIOS, UNLINKED

WITH_DEATH = SCENARIOS["change point with death"]
EVERYTHING = replace(
    WITH_DEATH,
    model=replace(WITH_DEATH.model, degree=1, link=jm.links.Linear(), cure="1"),
    truth={k: x for k, x in WITH_DEATH.truth.items() if k in UNLINKED or k.startswith("death")}
    | {"trajectory2.intercept": -0.6, "link.location": 12, "link.scale": 1}
    | {"cure.intercept": -1.5, "death.cured": -13.5},
    subjects=190,
)


@pytest.mark.filterwarnings("ignore::jmjax.FitWarning")
@pytest.mark.parametrize("case", [EVERYTHING, SCENARIOS["knot"]], ids=["change point", "knot"])
def test_end_to_end(case, tmp_path):
    cohort = case.draw(1)
    fit = jm.fit(case.model, cohort, init=case.truth)
    assert fit.converged
    short = {"draws": 20, "warmup": 20, "chains": 1, "prior_scale": 0.3}
    posterior = jm.sample(case.model, cohort, init=fit, **short)
    assert posterior.statistics["acceptance_rate"].mean() > 0.5

    posterior.save(tmp_path / "model")
    few = cohort.subset(cohort.ids <= 20)
    sampled, fitted = (
        jm.predictions.risk(x, few, 80, 5) for x in (jm.load(tmp_path / "model"), fit)
    )
    np.testing.assert_allclose(sampled["risk"], fitted["risk"], atol=0.12)
    assert fitted["death_competes"].all() == (case is EVERYTHING)

    jm.write_report(fit, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") >= 5 and "could not" not in page
