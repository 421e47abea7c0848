"""Tables and columns as users bring them."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from jmjax import metrics
from jmjax.errors import DataError, FitWarning, quiet
from tests.metrics.test_landmarks import study
from tests.metrics.test_risk_groups import cohort

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_polars_and_arrow(library):
    module = pytest.importorskip(library)
    convert = module.from_pandas if library == "polars" else module.Table.from_pandas
    risks, outcomes = study()
    outcomes["sampling_weight"] = 1 + outcomes["status"]
    result = metrics.landmark_accuracy({x: convert(risks[x]) for x in risks}, convert(outcomes))
    assert_frame_equal(result.table, metrics.landmark_accuracy(risks, outcomes).table)
    on_columns = [
        metrics.auc(x["entry"], x["time"], x["status"], 5, weights=x["sampling_weight"]).estimate
        for x in (outcomes, convert(outcomes))
    ]
    assert on_columns[0] == on_columns[1]


@pytest.mark.parametrize("forms", [(int, str), (str, float), (int, "{:05}".format)])
def test_ids_as_text_in_one_table_and_numbers_in_the_other(forms):
    risks, outcomes = study()

    def with_ids(table, form):
        return table.assign(id=table["id"].str[1:].astype(int).map(form))

    changed = {"a": with_ids(risks["a"], forms[0])}
    result = metrics.landmark_accuracy(changed, with_ids(outcomes, forms[1]))
    assert_frame_equal(result.table, metrics.landmark_accuracy({"a": risks["a"]}, outcomes).table)


def test_a_reason_and_no_risk_after_an_event_do_no_harm():
    risks, outcomes = study()
    rows = risks["a"].merge(outcomes)
    over = rows["time"] <= rows["landmark"]
    rows = rows.assign(risk=rows["risk"].mask(over), reason=np.where(over, "had an event", ""))
    expected = metrics.landmark_accuracy({"a": risks["a"]}, outcomes)
    assert_frame_equal(metrics.landmark_accuracy({"a": rows}, outcomes).table, expected.table)


@pytest.mark.parametrize(
    ("column", "code"), [("time", 999), ("status", 9), ("status", 99), ("risk", -9), ("risk", 99.9)]
)
def test_codes_are_refused_unless_vouched_for(column, code):
    data = dict(zip(["risk", "time", "status"], cohort(200), strict=True))
    data[column][7] = code
    with pytest.raises(DataError, match=rf"{column} has {code},.*positions 7\).*genuine"):
        metrics.auc(**data, horizon=5)
    for vouched in [code], True:
        assert metrics.auc(**data, horizon=5, genuine={column: vouched}).n_at_risk == 200


@pytest.mark.parametrize(("column", "code"), [("time", 999), ("status", 9), ("entry", -9)])
def test_codes_in_a_table_of_outcomes(column, code):
    risks, outcomes = study()
    outcomes.loc[0, column] = code
    with pytest.raises(DataError, match=rf"{column} has {code},.*ids s0\)"):
        metrics.landmark_accuracy(risks, outcomes)
    metrics.landmark_accuracy(risks, outcomes, genuine={column: [code]})


@pytest.mark.parametrize("unit", [12, 365.25])
def test_times_in_a_smaller_unit_than_the_horizon(unit):
    risk, time, status = cohort(1000)
    with pytest.warns(FitWarning, match="two time scales") as caught:
        metrics.brier(risk, time * unit, status, 5)
    assert caught[0].filename == __file__
    metrics.brier(risk, time * unit, status, 5, genuine={"time": True})
    with quiet():
        metrics.calibration(risk, time * unit, status, 5)

    risks, outcomes = study()
    with pytest.warns(FitWarning, match="two time scales") as caught:
        metrics.landmark_accuracy(risks, outcomes.assign(entry=0, time=outcomes["time"] * unit))
    assert caught[0].filename == __file__


def test_a_horizon_in_a_smaller_unit_than_the_times():
    risk, time, status = cohort(1000)
    with pytest.warns(FitWarning, match="two time scales"):
        metrics.auc(risk, time, np.maximum(status, 1), 5 * 365)
    assert "nobody is followed" in metrics.auc(risk, time, status, 5 * 365).reason
