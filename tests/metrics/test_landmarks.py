import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

from jmjax import metrics
from jmjax.errors import DataError
from jmjax.metrics import landmark_accuracy

pytestmark = pytest.mark.filterwarnings("error")
N = 300


def study(landmarks=(0, 1, 2), horizons=(3, 5)):
    """Whole-number times, so that entries and events fall on landmarks and horizons."""
    rng = np.random.default_rng(0)
    ids = [f"s{i}" for i in range(N)]
    entry = rng.integers(0, 3, N)
    time = entry + rng.integers(0, 10, N)
    status = rng.integers(0, 3, N)
    outcomes = pd.DataFrame({"id": ids, "entry": entry, "time": time, "status": status})
    outcomes.loc[0, ["entry", "time"]] = 0, 9  # s0 is at risk throughout
    keys = pd.MultiIndex.from_product(
        [ids, landmarks, horizons], names=["id", "landmark", "horizon"]
    )
    grid = keys.to_frame(index=False)
    repeats = len(grid) // N
    return {model: grid.assign(risk=rng.random(N).repeat(repeats)) for model in "abc"}, outcomes


def on_arrays(risks, outcomes, model, row):
    """The measure for a row of the results, and the positions of those at risk."""
    sample = outcomes.query(f"entry <= {row.landmark} < time")
    window = risks[model].query(f"landmark == {row.landmark} and horizon == {row.horizon}")
    risk = window.set_index("id")["risk"][sample["id"]]
    measure = getattr(metrics, row.metric)
    return measure(risk, sample["time"] - row.landmark, sample["status"], row.horizon), sample.index


def test_rows_are_the_measures_on_those_at_risk():
    risks, outcomes = study(landmarks=(0, 2))
    result = landmark_accuracy(risks, outcomes)
    figures = "landmark horizon metric estimate se lower upper band_lower band_upper"
    assert " ".join(result.table) == f"model {figures} n_at_risk n_cases reason"
    assert " ".join(result.differences) == f"model reference {figures} p"
    assert len(result.table) == len(result.differences) == 3 * 2 * 2 * 2
    for row in result.table.itertuples():
        expected, _ = on_arrays(risks, outcomes, row.model, row)
        for name in "estimate", "se", "lower", "upper", "n_at_risk", "n_cases":
            assert getattr(row, name) == approx(getattr(expected, name))
        assert 0 < row.band_lower < row.lower < row.upper < row.band_upper < 1
    for row in result.differences.itertuples():
        pair = (on_arrays(risks, outcomes, model, row)[0] for model in (row.model, row.reference))
        expected = metrics.difference(*pair)
        assert (row.estimate, row.se, row.p) == approx((expected.estimate, expected.se, expected.p))


def test_bands_match_multipliers_on_the_subjects():
    risks, outcomes = study(landmarks=(2, 2.25, 2.5, 3), horizons=[5])
    rows = landmark_accuracy(risks, outcomes).differences.head(4)
    influence = np.zeros((4, N))
    for k, row in enumerate(rows.itertuples()):
        (a, at_risk), (b, _) = (on_arrays(risks, outcomes, model, row) for model in "ab")
        influence[k, at_risk] = (b.influence - a.influence) / len(at_risk) / row.se
    draws = influence @ np.random.default_rng(1).standard_normal((N, 20_000))
    critical = (rows["band_upper"] - rows["estimate"]) / rows["se"]
    assert critical.to_numpy() == approx(np.quantile(abs(draws).max(axis=0), 0.95), abs=0.05)


def test_order_extra_rows_and_dtypes_do_not_matter():
    risks, outcomes = study()
    expected = landmark_accuracy(risks, outcomes)
    untidy = {}
    for model, table in risks.items():
        rows = table.merge(outcomes, on="id")
        rows["risk"] = rows["risk"].where(rows.eval("entry <= landmark < time"))
        untidy[model] = pd.concat([rows, rows.assign(id="stranger")]).sample(frac=1, random_state=0)
    untidy["a"] = untidy["a"].dropna().convert_dtypes()
    result = landmark_accuracy(untidy, outcomes[::-1].astype({"id": "category", "status": "Int8"}))
    assert_frame_equal(result.table, expected.table)
    assert_frame_equal(result.differences, expected.differences)


def test_rounding_breaks_no_tie_when_each_subject_has_their_own_start():
    risks, outcomes = study()
    outcomes = outcomes.assign(time=outcomes["time"] - outcomes["entry"], entry=0)
    expected = landmark_accuracy(risks, outcomes).table

    age = np.random.default_rng(1).uniform(60, 70, N)
    in_ages = outcomes.assign(entry=age, time=age + outcomes["time"] * 0.1)
    assert (in_ages["time"] - age > 0.3)[outcomes["time"] == 3].any()
    tenths = {}
    for model, table in risks.items():
        rows = table.assign(landmark=table["landmark"] / 10, horizon=table["horizon"] / 10)
        rows["start"] = age.repeat(6) + rows["landmark"]
        tenths[model] = rows[table["landmark"] < outcomes["time"].to_numpy().repeat(6)]
    result = landmark_accuracy(tenths, in_ages).table
    assert_frame_equal(result.loc[:, "metric":], expected.loc[:, "metric":])

    with pytest.raises(DataError, match=r"'a' has no risk.*ids s0\)"):
        landmark_accuracy({"a": tenths["a"].query("id != 's0'")}, in_ages)


def test_an_undefined_landmark_has_a_reason_and_leaves_the_others_alone():
    result = landmark_accuracy(*study(landmarks=(0, 1, 9, 50), horizons=[5]))
    reasons = result.table.groupby("landmark")["reason"].first().tolist()
    assert reasons == ["", "", "nobody is followed to the horizon", "nobody is at risk"]
    expected = landmark_accuracy(*study(landmarks=(0, 1), horizons=[5]))
    assert_frame_equal(result.table.dropna(ignore_index=True), expected.table)
    assert_frame_equal(result.differences.dropna(ignore_index=True), expected.differences)
    assert "nobody is at risk" in repr(result)


def test_one_model_at_one_landmark():
    risks, outcomes = study(landmarks=[1])
    result = landmark_accuracy({"a": risks["a"]}, outcomes, level=0.9)
    assert result.table["band_lower"].equals(result.table["lower"])
    assert result.differences.empty
    assert "90%" in repr(result)
    assert "reference" not in repr(result)


def test_notebook_display_has_both_tables_and_escapes_names():
    risks, outcomes = study()
    html = landmark_accuracy({"MMSE<24": risks["a"], "b": risks["b"]}, outcomes)._repr_html_()
    assert html.count("<table") == 2
    assert "MMSE&lt;24" in html


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t[t["id"] != "s0"], r"'b' has no risk.*landmark 0, horizon 3 \(ids s0\)"),
        (lambda t: t.assign(risk=t["risk"].mask(t["id"] == "s0")), r"'b' has no risk.*ids s0\)"),
        (lambda t: t[t["landmark"] != 1], "'b' has no risk.*landmark 1"),
        (lambda t: t.assign(risk=t["risk"] + 1), "'b'.*between 0 and 1.*ids s0"),
        (lambda t: pd.concat([t, t.head(1)]), "'b' repeats rows.*ids s0"),
        (lambda t: t.assign(start=t["landmark"] + 1), "start columns disagree"),
        (lambda t: t.assign(start=np.inf), "start of model 'b' is infinite"),
        (lambda t: t.assign(landmark=np.nan), "landmark of model 'b' is missing"),
        (lambda t: t.assign(horizon=-t["horizon"]), "horizon must be one positive"),
        (lambda t: t.drop(columns="horizon"), "'b' lacks horizon"),
        (lambda t: t.head(0), "'b' has no rows"),
        (lambda t: t["risk"], "'b' must be a DataFrame"),
    ],
)
def test_bad_risks_are_named(spoil, message):
    risks, outcomes = study()
    with pytest.raises(DataError, match=message):
        landmark_accuracy(risks | {"b": spoil(risks["b"])}, outcomes)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: pd.concat([t, t.head(1)]), "one row a subject.*ids s0"),
        (lambda t: t.assign(id=None), "id is missing"),
        (lambda t: t.assign(time=np.nan), "time is missing.*ids s0"),
        (lambda t: t.assign(entry=70), "time is before entry"),
        (lambda t: t.assign(status=-1), "status must be 0.*ids s0"),
        (lambda t: t.drop(columns="entry"), "outcomes lacks entry"),
    ],
)
def test_bad_outcomes_are_named(spoil, message):
    risks, outcomes = study()
    with pytest.raises(DataError, match=message):
        landmark_accuracy(risks, spoil(outcomes))


def test_risks_must_be_named():
    risks, outcomes = study()
    with pytest.raises(DataError, match="map names to tables"):
        landmark_accuracy(risks["a"], outcomes)
