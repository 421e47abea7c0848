"""Every prediction, for four models that cover the options, against dense calculations."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from jmjax import predictions
from tests import dense
from tests.predictions.slow import (
    CURE,
    KNOT,
    STICK,
    TOLERANCE,
    TWO_MARKERS,
    Subject,
    fitted,
    people,
    visit,
)

PROFILE = {"x": 1, "z": 0.4}
VARYING = {"t": lambda age: (age - 75) / 10, "first": 0}
IDS = [0, 2, 4, 9, 13, 18]  # diagnosed or not, dead or not, one exact onset, one with no score
TIMES = [72.0, 84.5, 97.0]


def models(*names):
    return pytest.mark.parametrize("name", names or TOLERANCE)


def close(expected, name):
    return approx(np.ravel(expected), rel=TOLERANCE[name], abs=TOLERANCE[name] / 10)


def some(fit):
    return fit.cohort.subset(np.isin(fit.cohort.ids, IDS))


def visits_of(fit):
    visits = some(fit).visits
    return visits.merge(fit.cohort.subjects[["id", "entry", "x", "z"]], on="id")


def known(fit, id, landmark=np.inf):
    columns, rows = people(fit)[id]
    return Subject(fit, columns, [row for row in rows if row["_time"] <= landmark])


@models()
@pytest.mark.parametrize("cause", ["onset", "death"])
def test_risk_since_entry(name, cause):
    fit = fitted(name)
    table = predictions.risk(
        fit, visits_of(fit), [0, 5], 6, cause, since_entry=True, intervals=None
    )
    entry = fit.cohort.subjects.set_index("id")["entry"]
    starts = entry[table["id"]].to_numpy() + table["landmark"]
    subjects = [known(fit, id, s + 1e-9) for id, s in zip(table["id"], starts, strict=True)]
    expected = [x.risk(s, s + 6, cause) for x, s in zip(subjects, starts, strict=True)]
    assert table["risk"].to_numpy() == close(expected, name)
    assert table["n_scores"].tolist() == [len(x.rows) for x in subjects]
    assert table["start"].tolist() == starts.tolist() and table["death_competes"].all()


@models(TWO_MARKERS, KNOT, CURE)
def test_risk_of_someone_last_seen_well_earlier(name):
    fit = fitted(name)
    visits = visits_of(fit).query("age <= entry + 3").eval("well = entry + 3")
    table = predictions.risk(fit, visits, 88, 4, last_healthy="well", intervals=None)
    well = visits.groupby("id")["well"].first()
    expected = [known(fit, id, x).risk(88, 92, well=x) for id, x in well.items()]
    assert table["risk"].to_numpy() == close(expected, name)


@models()
def test_states_survival_incidence_and_healthy_years(name):
    fit, times = fitted(name), np.array(TIMES)
    subject = Subject(fit, PROFILE)
    weights = subject.weights / (subject.weights @ subject.healthy(70.0))
    onset, death = (
        np.array([subject.incidence(70, t, cause, weights) for t in times])
        for cause in ("onset", "death")
    )
    expected = {"healthy": weights @ subject.healthy(times)}
    if name == STICK:
        expected |= {"onset": onset, "death": death}
    else:
        ill = np.array([subject.ill(70, t, weights) for t in times])
        expected |= {"ill": ill, "dead_without_onset": death, "dead_after_onset": onset - ill}
    years = [subject.integral(subject.healthy, 70, t, weights) for t in times]

    def ours(function):
        return function(fit, PROFILE, times, 70, intervals=None)

    states = ours(predictions.states).groupby("state")["probability"]
    assert set(states.groups) == set(expected)
    for state, values in states:
        assert values.to_numpy() == close(expected[state], name)
    assert ours(predictions.survival)["survival"].to_numpy() == close(expected["healthy"], name)
    assert ours(predictions.incidence)["incidence"].to_numpy() == close(onset, name)
    assert ours(predictions.healthy_years)["years"].to_numpy() == close(years, name)


@models(KNOT, CURE)
def test_states_of_the_newly_ill(name):
    fit = fitted(name)
    subject = Subject(fit, PROFILE)
    alive = np.array([subject.ill(78, 78, subject.weights, end) for end in (78, 79.5, 86)])
    alive = alive / alive[0]
    table = predictions.states(fit, PROFILE, [78, 79.5, 86], 78, ill=True, intervals=None)
    assert table["probability"].to_numpy() == close([alive, 1 - alive], name)


@models(TWO_MARKERS, KNOT, CURE)
def test_marginal_hazards(name):
    fit, times = fitted(name), np.array(TIMES)
    subject = Subject(fit, PROFILE)
    weights = subject.weights
    expected = {
        x: weights @ subject.leaves_at(times, x) / (weights @ subject.healthy(times))
        for x in ("onset", "death")
    }
    expected["death_after_onset"] = [  # the knots, and so the risk, begin at 65
        subject.ill(65, t, weights, died=1) / subject.ill(65, t, weights) for t in times
    ]
    for transition, rates in expected.items():
        table = predictions.hazard(fit, PROFILE, times, transition, intervals=None)
        assert table["hazard"].to_numpy() == close(rates, name)


def test_hazards_incidence_and_ratios_by_class():
    fit, times = fitted(TWO_MARKERS), np.array(TIMES)
    subject = Subject(fit, PROFILE)
    rates = (subject.leaves_at(times, "death") / subject.healthy(times)).T
    each = np.eye(3) / subject.healthy(70.0)
    incidence = [subject.incidence(70, t, "onset", weights) for t in times for weights in each]

    table = predictions.hazard(fit, PROFILE, times, "death", by_class=True, intervals=None)
    assert table["hazard"].to_numpy() == close(rates, TWO_MARKERS)
    table = predictions.incidence(fit, PROFILE, times, 70, by_class=True, intervals=None)
    assert table["incidence"].to_numpy() == close(incidence, TWO_MARKERS)
    table = predictions.class_hazard_ratios(fit, PROFILE, times, "death", intervals=None)
    assert table["hazard_ratio"].to_numpy() == close(rates[:, :2] / rates[:, 2:], TWO_MARKERS)
    assert table["class"].tolist() == [1, 2] * 3


@models(TWO_MARKERS, CURE)
def test_hazard_ratios_are_those_of_every_hazard_covariate_and_class(name):
    fit = fitted(name)
    table = predictions.hazard_ratios(fit)
    effects = rf"({'|'.join(fit.model.hazards)})\.(x|z|class|cured|log_changepoint)"
    expected = np.exp(fit.params[fit.params.index.str.match(effects)])
    names = table["transition"] + "." + table["term"]
    assert dict(zip(names, table["hazard_ratio"], strict=True)) == approx(dict(expected))


@models()
def test_score_curves(name):
    fit = fitted(name)
    subject, markers = Subject(fit, PROFILE), list(fit.model.links)
    cells = [(t, subject.score(visit(PROFILE, t, x))) for t in TIMES for x in markers]

    def ours(**options):
        table = predictions.score_curve(fit, PROFILE | VARYING, TIMES, intervals=None, **options)
        return table["mean"].to_numpy()

    def averages(given):
        return [np.average(x, weights=subject.weights * given(t)[:, 0]) for t, x in cells]

    assert ours() == close(averages(lambda t: np.ones((1, 1))), name)
    assert ours(healthy=True) == close(averages(subject.healthy), name)
    given_onset = averages(lambda t: subject.leaves_at(90.0, "onset"))
    assert ours(onset=90) == close(given_onset[: -len(markers)], name)
    if name in (CURE, STICK):
        at_80 = Subject(fit, PROFILE, log_tau=np.log(80))
        expected = [at_80.score(visit(PROFILE, t, markers[0])) for t in TIMES]
        assert ours(changepoint=80) == close(expected, name)
    else:
        assert ours(by_class=True) == close([x for _, x in cells], name)


@models()
@pytest.mark.parametrize("landmark", [None, 78.0])
def test_forecast(name, landmark):
    fit = fitted(name)
    table = predictions.forecast(
        fit, visits_of(fit), [88, 93], landmark, covariates=VARYING, intervals=None
    )
    expected = []
    for id in IDS:
        subject = known(fit, id, landmark or np.inf)
        well = landmark or max((row["_time"] for row in subject.rows), default=0.0)
        weights = subject.weights * subject.healthy(max(well, 65.0 * (name != STICK)))[:, 0]
        targets = [visit(subject.columns, t, x) for t in (88, 93) for x in fit.model.links]
        expected += [np.average(subject.score(x), weights=weights) for x in targets]
    assert table["mean"].to_numpy() == close(expected, name)
    assert table["id"].tolist() == np.repeat(IDS, len(table) // len(IDS)).tolist()


@models()
def test_fitted_values_residuals_and_random_effects(name):
    fit, expected, effects = fitted(name), [], []
    for id in [x for x in IDS if x != 4]:
        subject = known(fit, id)
        shares, rows = subject.given_events(fit.cohort.columns.outcome), subject.rows
        own, _, random = subject.gaussian(rows)
        marginal = Subject(fit, subject.columns).gaussian(rows)[0]
        effects += [shares @ random]
        for j, row in enumerate(rows):
            errors = [
                (subject.psi(row) - shares @ x[:, j]) / subject.noise(row) for x in (own, marginal)
            ]
            expected += [[row[row["_marker"]], shares @ subject.score(row), *errors]]

    table = predictions.residuals(fit, some(fit), intervals=None)
    observed, means, *errors = np.transpose(expected)
    assert table["observed"].tolist() == observed.tolist()
    assert table["fitted"].to_numpy() == close(means, name)
    both = table[["residual", "marginal_residual"]].to_numpy().T
    assert both == approx(np.array(errors), abs=TOLERANCE[name])
    table = predictions.random_effects(fit, some(fit), intervals=None)
    ours = table.query("id != 4 and not effect.str.startswith('intercept(')")["estimate"]
    gaps = ours.to_numpy().reshape(np.shape(effects)) - effects
    assert (abs(gaps) < TOLERANCE[name] * np.abs(effects).max(0)).all()
    assert (table.query("id == 4")["estimate"] == 0).all()


@models(TWO_MARKERS)
def test_classes_with_and_without_the_events(name):
    fit = fitted(name)
    subjects = [known(fit, id) for id in IDS]
    given_events = np.array([x.given_events(fit.cohort.columns.outcome) for x in subjects])
    table = predictions.classes(fit, some(fit), intervals=None)
    assert table["probability"].to_numpy() == close(given_events, name)
    assert table.query("assigned")["class"].tolist() == list(given_events.argmax(1) + 1)
    table = predictions.classes(fit, visits_of(fit), intervals=None)
    assert table["probability"].to_numpy() == close(
        [x.weights / x.weights.sum() for x in subjects], name
    )


@models(CURE, STICK)
def test_changepoints_decline_and_slope_change(name, monkeypatch):
    monkeypatch.setattr("tests.predictions.slow.STEP", 0.002)  # to place the cut at a time
    fit, rows = fitted(name), []
    power = fit.model.degree
    for id in IDS:
        subject = known(fit, id)
        log_tau = subject.parts[0].log_tau
        shares = subject.given_events(fit.cohort.columns.outcome)[: len(log_tau)]
        mean = np.average(log_tau, weights=shares)
        sd = np.sqrt(np.average((log_tau - mean) ** 2, weights=shares))
        declined = np.interp(np.log([75, 83]), log_tau, shares.cumsum() - shares / 2)
        own = subject.gaussian()[2][: len(log_tau), -1] if subject.rows else 0 * shares
        formula = fit.model.trajectory[2]
        fixed = dense.predictor(subject.params, "trajectory2", formula, subject.columns)
        change = -power * (fixed + np.average(own, weights=shares)) * 3 ** (power - 1)
        rows += [{"mean": mean, "sd": sd, "declined": declined, "change": change}]
    expected, cohort = pd.DataFrame(rows), some(fit)

    table = predictions.changepoints(fit, cohort, intervals=None)
    assert table["changepoint"].to_numpy() == close(np.exp(expected["mean"]), name)
    assert table["sd_log_changepoint"].to_numpy() == close(expected["sd"], name)
    table = predictions.decline_probability(fit, cohort, [75, 83], intervals=None)
    assert table["probability"].to_numpy() == close(expected["declined"].tolist(), name)
    table = predictions.slope_change(fit, cohort, 3, intervals=None)
    assert table["change"].to_numpy() == close(expected["change"], name)


@models(TWO_MARKERS, KNOT, CURE)
def test_links(name):
    fit = fitted(name)
    table = predictions.link(fit, intervals=None)
    assert table["marker"].unique().tolist() == list(fit.model.links)
    for marker, own in table.groupby("marker"):
        expected = dense.link(fit.model, dict(fit.params), marker, own["score"].to_numpy())[0]
        assert own["latent"].to_numpy() == approx(expected, abs=1e-6)
