"""What real cohorts must get from a whole model. The checks on tables alone are in data/."""

import dataclasses
import functools
import warnings

import numpy as np
import pandas as pd
import pytest

import jmjax as jm
from jmjax.hazards import Weibull
from jmjax.optimize import marquardt
from tests.data.tables import changed

CAUSES = {1: "onset", 2: "death"}
OUTCOMES = {
    "censored": jm.RightCensored("left", "status", "entry", CAUSES),
    "interval": jm.IllnessDeath("last_healthy", "diagnosis", "end", "died", "entry"),
}
TIMES = ["age", "entry", "last_healthy", "diagnosis", "left", "end"]
DEATHS = {
    "censored": {"death": Weibull()},
    "interval": {"death": Weibull(), "death_after_onset": Weibull()},
}
CASES = [(model, kind) for model in ("changepoint", "classes") for kind in OUTCOMES]
every_case = pytest.mark.parametrize(("name", "kind"), CASES)


def model_of(name, kind, covariates="male", **options):
    if name == "changepoint":
        return jm.ChangePointModel(
            "score", degree=2, random=[0], onset=covariates, hazards=DEATHS[kind], **options
        )
    hazards = {"onset": Weibull(covariates), **DEATHS[kind]}
    return jm.LatentClassModel(**{"markers": "score", "by_class": "age"} | options, hazards=hazards)


@functools.cache
def tables():
    """Visits and subjects from a change point model, with deaths, under either outcome."""
    random, n = np.random.default_rng(0), 250
    entry = random.uniform(68, 84, n)
    changepoint = 82 * np.exp(0.07 * random.normal(size=n))
    onset = np.maximum(changepoint * np.exp(0.06 + 0.04 * random.normal(size=n)), entry + 0.5)
    end = entry + np.minimum(14 * random.weibull(1.8, n), 12)
    ages = entry[:, None] + [0, 2, 4, 6, 8, 10]
    alive, ill = ages < end[:, None], ages > onset[:, None]
    diagnosis = pd.DataFrame(np.where(alive & ill, ages, np.nan)).min(axis=1)
    subjects = pd.DataFrame(
        {
            "id": np.arange(n),
            "male": np.arange(n) % 2,
            "entry": entry,
            "last_healthy": (ages * (alive & ~ill)).max(1),
            "diagnosis": diagnosis,
            "left": diagnosis.fillna(pd.Series(end)),
            "end": end,
            "died": (end < entry + 12) * 1,
            "status": np.where(diagnosis.notna(), 1, 2 * (end < entry + 12)),
        }
    )
    mean = 28 - 0.1 * ages - 0.08 * (ages - changepoint[:, None]).clip(0) ** 2
    scores = mean + 1.5 * random.normal(size=(n, 1)) + random.normal(size=ages.shape)
    visits = pd.DataFrame({"id": alive.nonzero()[0], "age": ages[alive], "score": scores[alive]})
    return visits, subjects


def cohort_of(kind, visits, subjects=None, **options):
    return jm.Cohort(visits, subjects, id="id", time="age", outcome=OUTCOMES[kind], **options)


@functools.cache
def tidy_fit(name, kind):
    fit = jm.fit(model_of(name, kind), cohort_of(kind, *tables()), starts=1)
    assert fit.converged
    return fit


def by_subject(fit, cohort):
    return pd.Series(jm.likelihood(fit, cohort).values(fit.theta), cohort.ids)


@every_case
def test_order_ids_index_and_types_give_the_same_fit(name, kind):
    table = pd.merge(*tables()).sample(frac=1, random_state=0)
    table = table.assign(id=[f"n° {7 * x % 251}" for x in table["id"]]).convert_dtypes()
    table = table.astype({"male": bool, "died": "boolean", "status": "category", "id": "category"})
    fit = jm.fit(model_of(name, kind), cohort_of(kind, table.set_axis([0] * len(table))), starts=1)
    assert fit.loglik == pytest.approx(tidy_fit(name, kind).loglik, abs=1e-8)
    pd.testing.assert_frame_equal(fit.summary(), tidy_fit(name, kind).summary(), rtol=1e-6)


@every_case
@pytest.mark.parametrize(("per_point", "per_year"), [(1000, 1), (0.001, 1), (1, 365.25)])
def test_units_give_the_same_optimum(name, kind, per_point, per_year):
    table, tidy = pd.merge(*tables()), tidy_fit(name, kind)
    table = table.assign(score=table["score"] * per_point, **table[TIMES] * per_year)
    cohort = cohort_of(kind, table)
    fit = jm.fit(model_of(name, kind), cohort, starts=1)
    # Each score and each exactly known event time is a density, in its own unit.
    exact = cohort.events.died if kind == "interval" else cohort.events.cause > 0
    jacobian = len(cohort.visits) * np.log(per_point) + exact.sum() * np.log(per_year)
    assert fit.converged
    assert fit.loglik + jacobian == pytest.approx(tidy.loglik, abs=1e-4)
    pd.testing.assert_series_equal(
        fit.summary().loc["onset.male"], tidy.summary().loc["onset.male"], rtol=1e-3
    )


@pytest.mark.parametrize("name", ["changepoint", "classes"])
def test_raw_squares_give_the_same_optimum(name):
    visits, subjects = tables()
    formula = "x + I(x**2)"
    if name == "changepoint":
        model, years = model_of(name, "censored", formula), "entry"
    else:
        model, years = model_of(name, "censored", by_class=formula, random="x"), "age"
    table = visits.merge(subjects)
    tidy, *raw = (
        jm.fit(model, cohort_of("censored", table.assign(x=x)), starts=1)
        for x in ((table[years] - 75) / 10, table[years], table[years] * 365.25)
    )
    for fit in raw:
        assert fit.converged
        assert fit.loglik == pytest.approx(tidy.loglik, abs=1e-4)


@every_case
def test_a_missing_score_is_as_if_the_row_were_not_there(name, kind):
    (visits, subjects), fit = tables(), tidy_fit(name, kind)
    gaps = (visits.index % 5 == 1) | (visits["id"] < 10)
    blank = by_subject(fit, cohort_of(kind, changed(visits, gaps, score=np.nan), subjects))
    pd.testing.assert_series_equal(blank, by_subject(fit, cohort_of(kind, visits[~gaps], subjects)))
    untouched = ~blank.index.isin(visits["id"][gaps])
    np.testing.assert_allclose(blank[untouched], by_subject(fit, fit.cohort)[untouched], rtol=1e-12)


@every_case
@pytest.mark.parametrize("n_scores", [0, 1])
def test_events_count_with_one_score_or_none(name, kind, n_scores):
    (visits, subjects), fit = tables(), tidy_fit(name, kind)
    visits = visits[(visits["id"] >= 20) | (visits.groupby("id").cumcount() < n_scores)]
    dead, alive = (
        by_subject(fit, cohort_of(kind, visits, changed(subjects, slice(20), **events)))
        for events in (dict(status=2, died=1), dict(status=0, died=0))
    )
    assert len(dead) == len(subjects)
    assert np.isfinite([dead, alive]).all()
    np.testing.assert_array_equal(abs(dead - alive) > 1e-9, dead.index < 20)


@every_case
def test_death_on_the_day_of_entry_and_no_visit_after_it_count(name, kind):
    (visits, subjects), fit = tables(), tidy_fit(name, kind)
    odd = subjects[:3].assign(
        entry=75.0, last_healthy=75.0, diagnosis=np.nan, end=[75.0, 80, 80], left=[75.0, 80, 80]
    )
    odd = odd.assign(id=[-3, -2, -1], died=[1, 1, 0], status=[2, 2, 0])
    values = by_subject(fit, cohort_of(kind, visits, pd.concat([odd, subjects])))
    shape, scale = fit.params[["death.shape", "death.scale"]]
    assert values[-3] == pytest.approx(np.log(shape / scale * (75 / scale) ** (shape - 1)))
    assert -np.inf < values[-2] < values[-1] < 0


@every_case
def test_the_printed_fit_counts_what_was_left_out(name, kind):
    visits, subjects = tables()
    entry = subjects["entry"]
    subjects = changed(subjects, 0, diagnosis=entry[0], last_healthy=entry[0], status=1)
    subjects = changed(subjects, 0, left=entry[0])
    subjects = changed(subjects, 1, end=entry[1], left=entry[1], last_healthy=entry[1])
    subjects = changed(changed(subjects, 1, diagnosis=np.nan, died=0, status=0), 2, male=np.nan)
    cohort = cohort_of(kind, visits, subjects, drop_missing="male")
    fit = jm.fit(model_of(name, kind), cohort, starts=1)
    assert fit.n_subjects == len(subjects) - 3
    assert len(cohort.flow()) == 6
    for reason in cohort.flow().index[1:-1]:
        assert reason in str(fit)


@pytest.mark.parametrize("name", ["changepoint", "classes"])
@pytest.mark.parametrize("kind", OUTCOMES)
def test_nobody_censored(name, kind):
    table = pd.merge(*tables()).query("died == 1")
    fit = jm.fit(model_of(name, kind), cohort_of(kind, table), starts=1)
    assert fit.converged
    assert np.isfinite(fit.summary().loc["onset.male", "se"])


@every_case
@pytest.mark.parametrize(
    ("rows", "values", "message"),
    [
        ("id == 3", dict(male=np.nan), r"'male' is missing \(subjects 3\).*drop_missing"),
        ("index == 0", dict(male=1), r"'male' varies within a subject.*\(subjects 0\)"),
        ("index == 0", dict(score=np.inf), r"'score' is infinite.*\(subjects 0\)"),
        ("index == 0", dict(score="refused"), r"'score' holds text.*'refused' \(subjects 0\)"),
        ("id >= 0", dict(score=np.nan), "'score' has no scores"),
        ("id >= 0", dict(male=1), "constant or collinear: intercept, male"),
        ("id >= 0", dict(male="yes"), "constant, with one category: male"),
        ("status == 2", dict(status=0, died=0), "'death' has no events"),
        ("status == 1", dict(status=0, diagnosis=np.nan), "'onset' has no events"),
        ("id == 3", dict(entry=-1.0), r"onset is on a log scale.*0 or less \(subjects 3\)"),
    ],
)
def test_faults_that_only_a_model_can_see(name, kind, rows, values, message):
    table = pd.merge(*tables())
    cohort = cohort_of(kind, changed(table, table.eval(rows), **values))
    with pytest.raises(jm.InputError, match=message):
        jm.fit(model_of(name, kind), cohort)


@every_case
def test_collinear_terms_are_all_named(name, kind):
    model = model_of(name, kind, "male + entry + I(1 - male)")
    with pytest.raises(jm.ModelError, match=r"onset.*collinear: intercept, male, I\(1 - male\)\."):
        jm.fit(model, cohort_of(kind, *tables()))


@pytest.mark.parametrize("name", ["changepoint", "classes"])
@pytest.mark.parametrize("link", [jm.links.Beta(-20, 40), jm.links.Splines(knots=[-20, 20, 40])])
def test_a_score_outside_its_links_range(name, link):
    visits, subjects = tables()
    options = {"link": link} if name == "changepoint" else {"markers": {"score": link}}
    cohort = cohort_of("censored", changed(visits, 0, score=-99), subjects)
    with pytest.raises(jm.DataError, match=r"'score' has -99.*-20 to 40 \(subjects 0\)"):
        jm.fit(model_of(name, "censored", **options), cohort)


@every_case
def test_a_count_of_two_is_the_subject_twice(name, kind):
    visits, subjects = tables()
    weighted = cohort_of(kind, visits, subjects.assign(w=1 + subjects["id"] % 3), counts="w")
    repeated = tidy_fit(name, kind).cohort.resample(subjects["id"].repeat(1 + subjects["id"] % 3))
    one, other = (jm.fit(model_of(name, kind), x, starts=1) for x in (weighted, repeated))
    assert one.loglik == pytest.approx(other.loglik, abs=0.01)  # the quadrature's stated error
    assert one.params["onset.male"] == pytest.approx(other.params["onset.male"], rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("starts", [1, 4])
def test_more_classes_than_the_data_hold(seed, starts):
    random, ids = np.random.default_rng(seed), np.arange(120).repeat(4)
    # Levels that vary less than chance would have them, so that a second class can gain nothing.
    noise = random.normal(size=(120, 4))
    noise -= 0.5 * noise.mean(1, keepdims=True)
    visits = pd.DataFrame({"id": ids, "age": np.arange(480) % 4, "score": noise.ravel()})
    cohort = jm.Cohort(visits, id="id", time="age")
    model = jm.LatentClassModel("score", random="0")
    fewer = jm.fit(model, cohort, starts=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", jm.FitWarning)
        fit = jm.fit(dataclasses.replace(model, classes=2), cohort, starts=starts)
    assert fit.loglik >= fewer.loglik - 1e-3
    for said in (str(fit), " ".join(str(x.message) for x in caught)):
        assert "is empty" in said or "are duplicates" in said


@pytest.mark.parametrize("name", ["changepoint", "classes"])
@pytest.mark.parametrize("fault", ["not finite", "raises"])
def test_the_other_starts_go_on_when_one_fails(name, fault, monkeypatch):
    tidy, climbs = tidy_fit(name, "censored"), []

    def unlucky(problem, start, **options):
        climbs.append(start)
        if len(climbs) == 1 and fault == "raises":
            raise np.linalg.LinAlgError("singular matrix")
        return marquardt.marquardt(problem, start * (1 if climbs[1:] else np.nan), **options)

    monkeypatch.setitem(jm.fitting.search.METHODS, "auto", unlucky)
    fit = jm.fit(model_of(name, "censored"), tidy.cohort, starts=3)
    assert fit.starts["converged"].tolist() == [False, True, True]
    assert fit.loglik == pytest.approx(tidy.loglik, abs=1e-4)


def with_visits(kind, counts):
    """The subjects over again, each with so many visits."""
    subjects = tables()[1].sample(len(counts), replace=True, random_state=0)
    subjects = subjects.assign(id=np.arange(len(counts)))
    visits = subjects.iloc[subjects["id"].repeat(counts)]
    share = visits.groupby("id").cumcount().to_numpy() / np.repeat(counts, counts)
    visits = visits.assign(age=visits["entry"] + share * (visits["left"] - visits["entry"]).array)
    return cohort_of(kind, visits.assign(score=20 + np.sin(np.arange(len(visits)))))


@every_case
@pytest.mark.parametrize("counts", [[65] * 400, [500] + [3] * 4000], ids=["65 each", "one of 500"])
def test_padding_follows_the_number_of_visits(name, kind, counts):
    buckets = jm.likelihood(model_of(name, kind), with_visits(kind, counts))._placed.buckets
    places = sum(bucket.blocks.visits.markers.size for bucket in buckets)
    assert sum(counts) <= places <= 2 * sum(counts)


@pytest.mark.parametrize("name", ["changepoint", "classes"])
def test_a_subject_with_500_visits_changes_no_one_else(name):
    fit, cohort = tidy_fit(name, "censored"), with_visits("censored", [500] + [6] * 300)
    values = by_subject(fit, cohort)
    assert np.isfinite(values[0])
    np.testing.assert_allclose(values[1:], by_subject(fit, cohort.subset(cohort.ids > 0)), 1e-12)


def test_limits_on_classes_and_parameters():
    with pytest.raises(jm.LimitError, match="21 classes"):
        jm.LatentClassModel("score", classes=21)
    model = jm.LatentClassModel("score", classes=20, by_class="C(id % 60)")
    with pytest.raises(jm.LimitError, match="parameters is past the limit"):
        jm.fit(model, cohort_of("censored", *tables()))


def test_simulation_keeps_text_status_codes():
    visits, subjects = tables()
    subjects = subjects.assign(status=subjects["status"].map({0: "well", 1: "ill", 2: "dead"}))
    outcome = jm.RightCensored("left", "status", "entry", {"ill": "onset", "dead": "death"}, "well")
    cohort = jm.Cohort(visits, subjects, id="id", time="age", outcome=outcome)
    fit = jm.fit(model_of("classes", "censored"), cohort, starts=1)
    assert fit.loglik == pytest.approx(tidy_fit("classes", "censored").loglik, abs=1e-8)
    assert set(jm.simulate(fit).subjects["status"]) == {"well", "ill", "dead"}
