import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from tests.saved import predicted


def fitted(name, subjects, **changes):
    case = SCENARIOS[name]
    cohort = case.draw(0, subjects)
    table = cohort.subjects.assign(centre=np.where(cohort.ids % 3, "north", "south"))
    cohort = jm.Cohort(cohort.visits, table, id="id", time="age", outcome=cohort.columns.outcome)
    return jm.fit(replace(case.model, **changes), cohort, starts=3)


folder = Path(__file__).parent / sys.argv[1]
folder.mkdir()
baselines = {
    "onset": jm.hazards.Weibull("C(x)"),
    "death": jm.hazards.Splines(knots=2, classes="common"),
    "death_after_onset": jm.hazards.Piecewise(knots=3, classes="proportional"),
}
markers = {"y": jm.links.Beta(-20, 60), "z": jm.links.Splines(3)}
simple = fitted("classes", 300)
results = {
    "changepoint": fitted("change point", 500, onset="x + centre", changepoint="center(entry)"),
    "latent_class": fitted(
        "two markers, illness-death",
        800,
        markers=markers,
        hazards=baselines,
        common="x + bs(entry, df=4)",
        membership="poly(entry, 2)",
    ),
    "posterior": jm.sample(simple.model, simple.cohort, init=simple, draws=300, chains=2),
}
for name, result in results.items():
    result.save(folder / f"{name}.jmjax")
(folder / "expected.json").write_text(
    json.dumps({name: predicted(x) for name, x in results.items()})
)
