import numpy as np
import pytest

import jmjax as jm
from jmjax.datasets import PAPER_MODEL, PAPER_PARAMS, paper_cohort


def test_the_default_search_finds_the_best_mode_of_paquid_and_names_its_caveats(paquid):
    fit = jm.fit(PAPER_MODEL, paquid)
    assert fit.converged and fit.n_parameters == 22
    assert fit.loglik == pytest.approx(-4369.106, abs=0.02)
    assert fit.loglik - fit.rivals[0].loglik == pytest.approx(0.46, abs=0.02)
    printed = " ".join(str(fit).split())
    assert "rival mode lies 0.46 lower" in printed and "rank 1, not 3" in printed
    assert fit.starts["loglik"].max() == fit.loglik

    start = fit.params * np.where(fit.params.index.str.startswith("trajectory"), 1.05, 1)
    for method in ("auto", "marquardt", "bfgs"):
        again = jm.fit(PAPER_MODEL, paquid, method=method, init=start)
        assert again.converged and len(again.starts) == 1
        assert again.loglik == pytest.approx(fit.loglik, abs=0.005)
        assert ((again.params - fit.params).abs() / fit.summary()["se"]).max() < 0.05


def test_the_simulated_cohort_is_like_the_papers():
    cohort = paper_cohort(29600)
    scores = cohort.visits["BVRT"].dropna()
    assert cohort.events.cause.sum() / 10 == pytest.approx(440, rel=0.05)
    assert len(scores) / len(cohort) == pytest.approx(2.57, rel=0.02)
    assert (scores > 15).mean() == pytest.approx(0.03, abs=0.004)


def test_the_quadrature_refines_itself_where_the_integrand_is_narrow():
    sharp = PAPER_PARAMS | {"onset.sd": 0.003}
    cohort = jm.simulate(PAPER_MODEL, paper_cohort(300), params=sharp)
    fit = jm.fit(PAPER_MODEL, cohort, fixed=sharp)
    finest = jm.Likelihood(fit.mixture.changed(refinement=4), cohort).values(fit.theta).sum()
    assert abs(jm.likelihood(PAPER_MODEL, cohort).values(fit.theta).sum() - finest) > 0.05
    assert fit.loglik == pytest.approx(finest, abs=0.01)
