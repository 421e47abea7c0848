"""The CPU time of every public feature, on a small and a large cohort.

    python -m benchmarks.features [small large]

Python calls are timed twice: first, with any compiling, and warm. Each command is a new process,
first with an empty compilation cache and then with a full one.
"""

import functools
import resource
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import jmjax as jm
from benchmarks.scenarios import SCENARIOS, T
from benchmarks.timing import markdown, timed
from jmjax import checks, hazards, links, metrics, predictions

CLASSES, BEND = SCENARIOS["classes"], SCENARIOS["change point"]
PROFILES, AGES = {"x": [0, 1]}, range(70, 95)
ANALYSIS = f"""
data = {{ visits = "visits.csv", id = "id", time = "age" }}
outcome = {{ type = "right_censored", entry = "entry", end = "end", status = "status" }}
[model]
type = "latent_class"
markers = "y"
classes = 2
by_class = "{T}"
common = "x"
hazards.onset = {{ type = "weibull", covariates = "x" }}
"""


def features(count, folder):
    cohort, bent = CLASSES.draw(0, count), BEND.draw(0, count)
    table = cohort.visits.merge(cohort.subjects).assign(y=lambda x: x["y"].round())
    table.to_csv(folder / "visits.csv", index=False)
    build = functools.partial(jm.Cohort, table, id="id", time="age", outcome=cohort.columns.outcome)
    cohort, patient = build(), table[table["id"] == table["id"].iloc[0]]
    fit, bend = jm.fit(CLASSES.model, cohort, starts=1), jm.fit(BEND.model, bent, init=BEND.truth)

    def refit(**changes):
        return lambda: jm.fit(replace(CLASSES.model, **changes), cohort, starts=1)

    return {
        "read_table, CSV": lambda: jm.read_table(folder / "visits.csv"),
        "Cohort": build,
        "simulate": lambda: jm.simulate(fit),
        "fit, 2 classes, default search": lambda: jm.fit(CLASSES.model, cohort),
        **{
            f"fit, {type(x).__name__} link": refit(markers={"y": x})
            for x in (links.Linear(), links.Beta(-10, 60), links.Splines())
        },
        **{
            f"fit, {x.__name__} baseline": refit(hazards={"onset": x("x")})
            for x in (hazards.Weibull, hazards.Piecewise, hazards.Splines)
        },
        "fit, change point": lambda: jm.fit(BEND.model, bent, starts=1),
        "bootstrap, 10 refits": lambda: jm.bootstrap(fit, 10),
        "risk, one patient": lambda: predictions.risk(fit, patient, 80, 5),
        "risk, one patient, change point": lambda: predictions.risk(bend, patient, 80, 5),
        "risk, everyone": lambda: predictions.risk(fit, table, [75, 80, 85], 5),
        "score_curve": lambda: predictions.score_curve(fit, PROFILES, AGES),
        "hazard": lambda: predictions.hazard(fit, PROFILES, AGES),
        "states": lambda: predictions.states(fit, PROFILES, AGES, 70),
        "medians": lambda: predictions.medians(bend, PROFILES),
        "forecast": lambda: predictions.forecast(fit, table, 85, 80),
        "residuals": lambda: predictions.residuals(fit),
        "classes": lambda: predictions.classes(fit),
        "random_effects": lambda: predictions.random_effects(fit),
        "changepoints": lambda: predictions.changepoints(bend),
        "decline_probability": lambda: predictions.decline_probability(bend, None, 80),
        "slope_change": lambda: predictions.slope_change(bend),
        "accuracy": lambda: metrics.accuracy(fit, cohort, [75, 80, 85], 5),
        "conditional_independence": lambda: checks.conditional_independence(fit),
        "save and load": lambda: (fit.save(folder / "model"), jm.load(folder / "model")),
        "write_report": lambda: jm.write_report(fit, folder / "report.html"),
    }


def command(folder, *arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    prefix = ["env", f"XDG_CACHE_HOME={folder}/cache", sys.executable, "-m", "jmjax"]
    subprocess.run([*prefix, *arguments], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(*sizes):
    warnings.simplefilter("ignore", jm.FitWarning)
    rows = {}
    for count in map(int, sizes or (700, 20_000)):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "a.toml").write_text(ANALYSIS)
            clocks = {k: lambda x=x: timed(x)[1] for k, x in features(count, folder).items()}
            clocks["jmjax fit"] = functools.partial(command, folder, "fit", "a.toml", "--overwrite")
            asked = ("a.jmjax", "visits.csv", "--landmark", "80", "--horizon", "5")
            clocks["jmjax predict"] = functools.partial(command, folder, "predict", *asked)
            for feature, clock in clocks.items():
                row = rows.setdefault(feature, {"Feature": feature})
                row |= {f"{count:,}: {state}": clock() for state in ("first", "warm")}
    print(markdown(list(rows.values())))


if __name__ == "__main__":
    main(*sys.argv[1:])
