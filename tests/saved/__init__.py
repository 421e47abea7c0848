"""Files that every later release must open, with the numbers that they gave when saved.

Never rewrite them. For a new format version, add a folder: ``python -m tests.saved version-3``.
"""

from pathlib import Path

import pandas as pd

import jmjax as jm
from jmjax import predictions

KEPT = Path(__file__).parent
NEW_PATIENTS = pd.DataFrame(
    {
        "id": ["a", "a", "a", "b"],
        "age": [72.0, 75.5, 79.0, 78.0],
        "y": [25.0, 22.0, 17.0, 12.0],
        "z": [12.0, None, 5.0, 8.0],
        "x": [1, 1, 1, 0],
        "entry": [72.0, 72.0, 72.0, 78.0],
        "centre": ["north", "north", "north", "south"],
    }
)
PROFILE = {"x": 1, "entry": 72.0, "dose": 1.2, "spared": 0, "year": 1931.0}
PATIENTS = NEW_PATIENTS.assign(
    y=[12.0, 11.0, 9.0, 10.0],
    v=[40.0, 35.0, None, 30.0],
    dose=[1.2, 1.2, 1.2, 0.7],
    spared=[0, 0, 0, 1],
    year=[1931.0, 1931.0, 1931.0, 1928.0],
)


def predicted(result):
    """Risks with their limits, and the table of estimates, as one list of numbers."""
    risks = predictions.risk(result, NEW_PATIENTS, 80, [2, 5], draws=50)
    table = result.summary()[["estimate", "se"]].fillna(0)
    return [*risks[["risk", "lower", "upper"]].to_numpy().ravel(), *table.to_numpy().ravel()]


def estimated(result):
    """The estimates and standard errors by name, and a fit's log-likelihood."""
    table = result.summary()
    numbers = {column: table[column].to_dict() for column in ("estimate", "se")}
    return numbers | {"loglik": getattr(result, "loglik", None)}


def risks(result, **options):
    """Each risk, and its limits."""
    table = predictions.risk(result, PATIENTS, 80, [2, 5], draws=50, **options)
    return table[["risk", "lower", "upper"]].to_numpy()


def scores(result):
    """The mean scores, and their limits."""
    table = predictions.score_curve(result, PROFILE, [75, 85], draws=50)
    place = table.columns.get_loc("lower")
    return table.iloc[:, place - 1 : place + 2].to_numpy()


def sampled_cohort():
    """The simulated subjects of the posterior that is kept to be extended."""
    visits = pd.read_csv(KEPT / "sampled.csv")
    outcome = jm.RightCensored(entry="entry", end="end", status="status")
    return jm.Cohort(visits, id="id", time="age", outcome=outcome)
