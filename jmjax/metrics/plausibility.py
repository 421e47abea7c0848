"""Signs that valid numbers do not mean what they say: codes for missing, and two time units."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jmjax.data.codes import LONG_CODES, SHORT_CODES, Genuine, codes_among
from jmjax.data.time_scales import LEAST_SUBJECTS, OTHER_UNIT
from jmjax.errors import DataError, first_few, warn
from jmjax.metrics.window import Window

TIMES = ("entry", "time")
CUSTOMARY = frozenset(np.r_[LONG_CODES, SHORT_CODES].astype(np.float32).tolist())
PAST_EVERY_CODE = 1e10  # and a far larger number would overflow a float32
LEAST_EXPECTED_CASES = 10  # with fewer, chance alone may give a shortfall
SHORTFALL = 5.0  # risks for years, scored over as many months, expect about 10 times the cases


def refuse_codes(
    columns: Mapping[str, np.ndarray], cause: int, genuine: Genuine, ids: pd.Index | None = None
) -> None:
    """Raise if a column has a code for missing that is not vouched for.

    Parameters
    ----------
    columns
        Each column's values, by name.
    cause, genuine
        As in `auc`.
    ids
        The subjects' ids, for an error to name. By default, it names positions.
    """
    for name, values in columns.items():
        vouched = genuine.get(name, ())
        if vouched is True or not _ends_in_a_code(values):
            continue
        real = [*vouched, cause] if name == "status" else list(vouched)
        codes = codes_among(values, short_codes=name not in TIMES)
        codes = codes[~np.isin(codes.astype(np.float32), np.array(real, np.float32))]
        if len(codes):
            listed = first_few(f"{code:.7g}" for code in codes)
            rows = np.flatnonzero(np.isin(values, codes))
            where = f"positions {first_few(rows)}" if ids is None else f"ids {first_few(ids[rows])}"
            raise DataError(
                f"{name} has {listed}, far from its other values, like a code for missing "
                f"({where}). If so, leave those subjects out. If it is real, say so with "
                f"genuine={{{name!r}: [{listed}]}}."
            )


def _ends_in_a_code(values: np.ndarray) -> bool:
    """A quick look that spares most columns a sort."""
    ends = [values.min(), values.max()] if len(values) else []
    return any(abs(end) < PAST_EVERY_CODE and float(np.float32(end)) in CUSTOMARY for end in ends)


def warn_of_two_units(window: Window, risk: np.ndarray | None, stacklevel: int) -> None:
    """Warn if the horizon seems to be in another unit than the times.

    A badly calibrated model can look the same, so this is no error.

    Parameters
    ----------
    window
        The outcomes and the horizon.
    risk
        The predicted probabilities, or None if the risks are mere scores.
    stacklevel
        As in `warnings.warn`, counted from the caller.
    """
    if window.n < LEAST_SUBJECTS or window.beyond_follow_up:
        return
    longest = window.time.max()
    if window.horizon > OTHER_UNIT * longest:
        sign = f"follow-up lasts {longest:g} at most"
    elif risk is not None and longest > OTHER_UNIT * window.horizon:
        predicted = np.average(risk, weights=window.weights.mass)
        observed = np.average(window.case, weights=window.mass)
        if predicted * window.n < LEAST_EXPECTED_CASES or predicted < SHORTFALL * observed:
            return
        sign = (
            f"follow-up lasts up to {longest:g}, and the mean risk is {predicted:.2g} where "
            f"{observed:.2g} had the event"
        )
    else:
        return
    warn(
        f"The horizon and the outcomes may be on two time scales: the horizon is "
        f"{window.horizon:g}, but {sign}. Put both in one unit, such as years.",
        stacklevel + 1,
    )
