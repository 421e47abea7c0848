"""Checks on the arrays and options that the accuracy measures take."""

from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.data.codes import Genuine, checked_genuine
from jmjax.errors import DataError, ModelError, first_few
from jmjax.metrics.plausibility import refuse_codes, warn_of_two_units
from jmjax.metrics.weights import Weights
from jmjax.metrics.window import Window
from jmjax.results.base import normal_quantile


def refuse(bad: np.ndarray, problem: str, ids: pd.Index | None = None) -> None:
    """Raise if any entry is bad, naming the first few by id, or else by position.

    Parameters
    ----------
    bad
        A mask over the subjects.
    problem
        The error's first words.
    ids
        The subjects' ids.
    """
    if bad.any():
        where = "positions" if ids is None else "ids"
        listed = first_few(np.flatnonzero(bad) if ids is None else ids[bad])
        raise DataError(f"{problem} ({where} {listed}).")


def numbers(values: ArrayLike, name: str) -> np.ndarray:
    """A vector of floats, with NaN for what is missing.

    Parameters
    ----------
    values
        One for each subject.
    name
        What an error calls them.

    Returns
    -------
    numpy.ndarray
        The values as floats.
    """
    array = np.asarray(values)
    if array.ndim != 1:
        raise DataError(f"{name} must have one value a subject, but has shape {array.shape}.")
    if array.dtype.kind in "mM":
        raise DataError(f"{name} holds dates or durations. Convert them to numbers, such as years.")
    try:
        return np.where(pd.isna(array), np.nan, array).astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}.") from None


def finite(values: ArrayLike, name: str, ids: pd.Index | None = None) -> np.ndarray:
    """A vector of floats with none missing or infinite.

    Parameters
    ----------
    values
        One for each subject.
    name
        What an error calls them.
    ids
        The subjects' ids, for an error to name. By default, it names positions.

    Returns
    -------
    numpy.ndarray
        The values as floats.
    """
    array = numbers(values, name)
    refuse(~np.isfinite(array), f"{name} is missing (NaN) or infinite", ids)
    return array


def status_codes(values: ArrayLike, ids: pd.Index | None = None) -> np.ndarray:
    """A vector of 0 for censored, and 1, 2, ... for the causes.

    Parameters
    ----------
    values
        One for each subject.
    ids
        The subjects' ids, for an error to name. By default, it names positions.

    Returns
    -------
    numpy.ndarray
        The codes as floats.
    """
    status = finite(values, "status", ids)
    bad = (status < 0) | (status != np.round(status))
    refuse(bad, "status must be 0 for censored, or a cause's code 1, 2, ...", ids)
    return status


def check_probabilities(risk: np.ndarray, name: str, ids: pd.Index | None = None) -> None:
    """Refuse risks that are not probabilities.

    Parameters
    ----------
    risk
        One for each subject.
    name
        What an error calls them.
    ids
        The subjects' ids, for an error to name. By default, it names positions.
    """
    refuse((risk < 0) | (risk > 1), f"{name} must be a probability, between 0 and 1", ids)


def check_horizon(horizon: float) -> None:
    """Refuse anything but one positive time.

    Parameters
    ----------
    horizon
        As in `auc`.
    """
    value = np.asarray(horizon)
    if value.ndim or value.dtype.kind not in "iuf" or not 0 < horizon < np.inf:
        raise DataError(f"horizon must be one positive, finite number, not {horizon}.")


def check_options(cause: int, level: float) -> None:
    """Refuse a cause that cannot be a status code, and a level that is not a share.

    Parameters
    ----------
    cause, level
        As in `auc`.
    """
    if not isinstance(cause, Integral) or cause < 1:
        raise ModelError(f"cause must be an event's status code 1, 2, ..., not {cause!r}.")
    normal_quantile(level)


def checked_weights(
    weights: ArrayLike | None, counts: ArrayLike | None, n_rows: int, ids: pd.Index | None = None
) -> Weights:
    """Sampling weights or counts, of which at most one is given.

    Parameters
    ----------
    weights, counts
        As in `auc`.
    n_rows
        How many there must be.
    ids
        The subjects' ids, for an error to name. By default, it names positions.

    Returns
    -------
    Weights
        Sampling weights are scaled to at most 1, so that their unit cannot overflow.
    """
    if weights is not None and counts is not None:
        raise ModelError("Give either sampling weights or counts of identical subjects.")
    given = weights if counts is None else counts
    if given is None:
        return Weights(n_rows)

    name = "weight" if counts is None else "count"
    values = finite(given, name, ids)
    if len(values) != n_rows:
        raise DataError(f"There are {len(values)} {name}s for {n_rows} subjects.")
    refuse(values <= 0, f"{name} must be positive; leave out subjects who have none", ids)
    if counts is not None:
        return Weights(n_rows, counts=values)
    return Weights(n_rows, sampling=values / values.max(initial=0))


def checked_arrays(
    risk: ArrayLike,
    time: ArrayLike,
    status: ArrayLike,
    horizon: float,
    *,
    cause: int,
    level: float,
    weights: ArrayLike | None,
    counts: ArrayLike | None,
    genuine: Genuine | None,
    needs_probabilities: bool,
) -> tuple[np.ndarray, Window]:
    """Check everything that a measure at one horizon is given.

    Parameters
    ----------
    risk, time, status, horizon, cause, level, weights, counts, genuine
        As in `auc`.
    needs_probabilities
        Whether the risks must lie between 0 and 1.

    Returns
    -------
    risk : numpy.ndarray
        The risks as floats.
    window : Window
        The outcomes up to the horizon.
    """
    check_horizon(horizon)
    check_options(cause, level)
    risk = finite(risk, "risk")
    time = finite(time, "time")
    status = status_codes(status)
    if not len(risk) == len(time) == len(status):
        raise DataError(
            "risk, time and status must have the same length, "
            f"but have {len(risk)}, {len(time)} and {len(status)} values."
        )
    refuse(time < 0, "time is negative; count it from the moment of prediction")
    if needs_probabilities:
        check_probabilities(risk, "risk")

    genuine = checked_genuine(genuine)
    refuse_codes({"risk": risk, "time": time, "status": status}, cause, genuine)
    own_weights = checked_weights(weights, counts, len(risk))
    window = Window(time=time, status=status, horizon=horizon, cause=cause, weights=own_weights)
    if genuine.get("time") is not True:
        warn_of_two_units(window, risk if needs_probabilities else None, stacklevel=3)
    return risk, window
