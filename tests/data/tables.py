"""Random cohorts as a user's tables, made without any model."""

import numpy as np
import pandas as pd

import jmjax as jm

OUTCOMES = {
    "censored": jm.RightCensored("left", "status", "entry", {1: "onset", 2: "death"}),
    "interval": jm.IllnessDeath("healthy", "diagnosis", "end", "died", "entry"),
}
TIMES = ["age", "entry", "healthy", "diagnosis", "left", "end"]


def random_tables(seed=0, n=40):
    """Visits and subjects, with some of each that every rule leaves out. Times are whole days."""
    random = np.random.default_rng(seed)
    entry = random.integers(65 * 365, 80 * 365, n)
    healthy = entry + 730 * random.integers(0, 4, n)
    ill, died = random.random(n) < 0.4, random.random(n) < 0.5
    diagnosis = healthy + 730 * (random.random(n) < 0.9)
    end = np.where(ill, diagnosis, healthy) + 400 * random.integers(0, 4, n)
    subjects = pd.DataFrame(
        {
            "id": 10 + 3 * np.arange(n),
            "male": np.arange(n) % 2,
            "site": np.array(["Dijon", "Bordeaux", "Évry"])[np.arange(n) % 3],
            "entry": entry,
            "healthy": healthy,
            "diagnosis": np.where(ill, diagnosis, np.nan),
            "left": np.where(ill, diagnosis, end),
            "end": end,
            "died": died * 1,
            "status": np.where(ill, 1, 2 * died),
        }
    )
    count = random.integers(1, 7, n)
    owner = np.repeat(np.arange(n), count)
    wave = np.arange(len(owner)) - (count.cumsum() - count)[owner]
    visits = pd.DataFrame(
        {
            "id": subjects["id"].to_numpy()[owner],
            "age": entry[owner] + 730 * wave,
            "score": random.integers(0, 16, len(owner)) * 1.0,
            "dose": random.random(len(owner)),
        }
    )
    return tuple(
        x.assign(**{name: x[name] / 365.25 for name in TIMES if name in x})
        for x in (visits, subjects)
    )


def cohort_of(visits, subjects=None, outcome=OUTCOMES["censored"], **options):
    return jm.Cohort(visits, subjects, **{"id": "id", "time": "age"} | options, outcome=outcome)


def changed(table, rows, **values):
    """A copy with new values in some rows, whatever their type."""
    table = table.copy()
    for name, value in values.items():
        column = table[name].to_numpy(object, copy=True)
        for row in np.arange(len(table))[rows].ravel():
            column[row] = value
        table[name] = pd.Series(column, table.index, object).infer_objects()
    return table
