import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import integrate, stats

import jmjax as jm
from jmjax import checks
from jmjax.errors import ModelError
from tests import references


def test_given_knots_and_penalties_it_agrees_with_smoothhazard(data_file):
    data_file("paq1000.csv")
    case = references.load("smoothhazard/idm_mspline")
    names, kappa = references.TRANSITIONS, case.raw["model"]["kappa"]
    wanted = pd.DataFrame(case.raw["baseline_on_grid"]).query("70 <= age <= 96")
    table = checks.penalised_hazard(
        case.cohort,
        wanted["age"],
        {"certif": 0, "gender": 0},
        covariates="certif + gender",
        knots=case.model.hazards["onset"].knots,
        penalties={names[code]: value for code, value in kappa.items()},
        intervals=None,
    )
    for code, name in names.items():
        ours = table[table["transition"] == name]["hazard"].to_numpy()
        assert ours == approx(wanted[code].to_numpy(), rel=0.02)


def bump(age):
    return 0.03 + 0.9 * stats.norm.pdf(age, 80, 4)


@pytest.fixture(scope="module")
def late_entry():
    random, ages = np.random.default_rng(0), np.linspace(65, 100, 3501)
    cumulative = integrate.cumulative_trapezoid(bump(ages), ages, initial=0)
    entry = random.uniform(65, 88, 4000)
    onset = np.interp(
        np.interp(entry, ages, cumulative) + random.exponential(size=4000), cumulative, ages
    )
    end = np.minimum(onset, entry + 10)
    subjects = pd.DataFrame({"entry": entry, "end": end, "status": onset == end})
    return jm.Cohort(subjects=subjects, outcome=jm.RightCensored("end", "status", "entry"))


def test_its_own_smoothing_recovers_a_known_hazard_under_delayed_entry(late_entry):
    ages = np.arange(68, 94)

    def smoothed(**options):
        table = checks.penalised_hazard(late_entry, ages, knots=15, **options)
        return table, np.sqrt(((table["hazard"] / bump(ages) - 1) ** 2).mean())

    table, error = smoothed()
    assert error < 0.12
    assert ((table["lower"] < bump(ages)) & (bump(ages) < table["upper"])).mean() > 0.8
    for factor in (1e-4, 1e2):
        assert error < smoothed(penalties={"onset": factor * table["penalty"][0]})[1]


@pytest.mark.parametrize("penalties", [{"death": 1}, {"onset": -1}, {"onset": np.nan}])
def test_bad_penalties_are_refused(late_entry, penalties):
    with pytest.raises(ModelError, match="penalties"):
        checks.penalised_hazard(late_entry, 80, penalties=penalties)
