"""Files that every later release must open, with the predictions that they gave when saved.

Never rewrite them. For a new format version, add a folder: ``python -m tests.saved version-2``.
"""

import pandas as pd

from jmjax import predictions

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


def predicted(result):
    """Risks with their limits, and the table of estimates, as one list of numbers."""
    risks = predictions.risk(result, NEW_PATIENTS, 80, [2, 5], draws=50)
    table = result.summary()[["estimate", "se"]].fillna(0)
    return [*risks[["risk", "lower", "upper"]].to_numpy().ravel(), *table.to_numpy().ravel()]
