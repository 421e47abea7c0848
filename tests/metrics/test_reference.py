"""Agreement with R's timeROC and riskRegression on PAQUID."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from jmjax import metrics

FOLDER = Path(__file__).parents[1] / "reference" / "accuracy"
TIMEROC = json.loads((FOLDER / "auc_paquid.json").read_text())
SCORE = json.loads((FOLDER / "brier_paquid.json").read_text())


def assert_agrees(result, estimate, se):
    assert result.estimate == approx(estimate, abs=1e-6)
    assert result.se == approx(se, rel=0.01)


@pytest.mark.parametrize(("k", "horizon"), list(enumerate(TIMEROC["times"])))
def test_auc_agrees_with_timeroc(data_file, k, horizon):
    data = pd.read_csv(data_file("paquid_baseline.csv"))
    m1, m2 = (
        metrics.auc(-data[x], data["time"], data["status"], horizon) for x in ("DSST", "MMSE")
    )
    assert_agrees(m1, TIMEROC["auc"]["m1"][k], TIMEROC["se"]["m1"][k])
    assert_agrees(m2, TIMEROC["auc"]["m2"][k], TIMEROC["se"]["m2"][k])

    gap = metrics.difference(m1, m2)
    expected = TIMEROC["difference"]
    assert_agrees(gap, expected["m1_minus_m2"][k], expected["se"][k])
    assert gap.p == approx(expected["p_value"][k], rel=0.01)

    counts = TIMEROC["counts"][k]
    assert (m1.n_cases, m1.n_censored) == (counts["cases"], counts["censored"])
    assert m1.n_controls == counts["competing"] + counts["event_free"]


@pytest.mark.parametrize("metric", ["auc", "brier"])
def test_measures_agree_with_riskregression(data_file, metric):
    data = pd.read_csv(data_file("paquid_baseline_risks.csv"))

    def score(model, horizon):
        outcome = data["time"], data["status"], horizon
        if model == "Null model":
            overall = metrics.calibration(np.zeros(len(data)), *outcome)
            risk = np.full(len(data), overall["observed"].item())
        else:
            risk = data[f"{model}_t{horizon}"]
        return getattr(metrics, metric)(risk, *outcome)

    for row in SCORE[metric]:
        assert_agrees(score(row["model"], row["t"]), row[metric], row["se"])
    for row in SCORE[f"{metric}_differences"]:
        gap = metrics.difference(score(row["model"], row["t"]), score(row["reference"], row["t"]))
        assert_agrees(gap, row["difference"], row["se"])
        assert gap.p == approx(row["p"], rel=0.01)
        assert (gap.lower, gap.upper) == approx((row["lower"], row["upper"]), abs=0.02 * gap.se)
