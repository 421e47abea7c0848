"""Time, compiling and memory over many models that differ in a covariate's name.

python -m benchmarks.many_models [count]
"""

import sys
import time

import jax

import jmjax as jm
from benchmarks.scenarios import SCENARIOS, T
from benchmarks.timing import markdown, peak_mib


def analyse(drawn, name):
    subjects = drawn.subjects.rename(columns={"x": name})
    cohort = jm.Cohort(drawn.visits, subjects, id="id", time="age", outcome=drawn.columns.outcome)
    hazards = {"onset": jm.hazards.Weibull(name)}
    model = jm.LatentClassModel("y", classes=2, by_class=T, common=name, hazards=hazards)
    fit = jm.fit(model, cohort, starts=1)
    jm.predictions.risk(fit, cohort.subset(subjects["end"].to_numpy() > 80), 80, 5)


def main(count=500):
    drawn = SCENARIOS["classes"].draw(1)
    events = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event) if event.endswith("module_duration") else None
    )
    rows = []
    for number in range(1, int(count) + 1):
        start = time.process_time()
        analyse(drawn, f"covariate{number}")
        if number in (1, 2, 10) or number % 100 == 0:
            seconds = time.process_time() - start
            compiled = {"Functions compiled so far": len(events), "Peak MiB": peak_mib()}
            rows.append({"Model": number, "Its CPU s": seconds, **compiled})
    print(markdown(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
