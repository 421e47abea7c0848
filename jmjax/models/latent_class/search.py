"""Starting points for several classes, grown one class at a time.

Fewer classes are fitted with the spare ones closed, so the same compiled code serves them all.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from jmjax.models.mixture import Climb, Mixture

CLOSED = 1e4  # taken off a closed class's log odds
TRIES = 6  # for each number of classes short of the last


def starts(mixture: Mixture, random: np.random.Generator, climb: Climb) -> Iterator[np.ndarray]:
    """Spread the one-class fit out, then take turns to do so at random and to split a class."""
    count, zero = mixture.model.classes, np.zeros(mixture.space.size)
    if count == 1:
        yield zero
        while True:
            yield 0.3 * random.normal(size=len(zero))

    single = fewer = climb(_with_open(mixture, 1), zero)[0]
    yield _scatter(mixture, single, count, None)
    for n_open in range(2, count):
        tries = itertools.islice(_proposals(mixture, single, fewer, n_open, random), TRIES)
        reached = [climb(_with_open(mixture, n_open), start) for start in tries]
        fewer = max(reached, key=lambda result: result[1])[0]
    # A class split all but evenly starts at the height of one class fewer, so cannot end below it.
    yield _split(mixture, fewer, count, random, 0.01)
    yield from _proposals(mixture, single, fewer, count, random)


def own_coordinates(mixture: Mixture) -> np.ndarray:
    """``[class, coordinate]``: whether that entry of theta shapes that class, and no other."""
    count = mixture.model.classes
    touches = np.zeros((count, mixture.space.size), bool)
    for name, _, rows, _ in mixture.space.parts():
        if name in _class_arrays(mixture) and name != "membership":
            touches |= (rows.reshape(-1, count, rows.shape[1]) != 0).any(0)
    return touches & (touches.sum(0) == 1)


def _class_arrays(mixture: Mixture) -> set[str]:
    return {group.key for group in mixture.naming.groups if group.by_class}


def _with_open(mixture: Mixture, n_open: int) -> Mixture:
    """The mixture with only its last classes open, since the last is the reference."""
    closed = np.arange(mixture.model.classes)[::-1] >= n_open
    return mixture.changed(constants=mixture.constants | {"closed": CLOSED * closed})


def _proposals(
    mixture: Mixture,
    single: np.ndarray,
    fewer: np.ndarray,
    n_open: int,
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    while True:
        yield _split(mixture, fewer, n_open, random, random.uniform(0.3, 1.0))
        yield _scatter(mixture, single, n_open, random)
        yield _split(mixture, fewer, n_open, random, random.uniform(1.0, 2.0))


def _copy_class(mixture: Mixture, theta: np.ndarray, source: int, copies: slice) -> dict:
    params = mixture.space.values(theta)
    for key in _class_arrays(mixture):
        params[key][..., copies] = params[key][..., source, None]
    return params


def _split(
    mixture: Mixture, fewer: np.ndarray, n_open: int, random: np.random.Generator, size: float
) -> np.ndarray:
    """Open one more class as a disturbed copy of another, and share that one's members."""
    source = -int(random.integers(1, n_open))
    params = _copy_class(mixture, fewer, source, slice(1 - n_open))
    share = random.uniform(0.1, 0.5) / max(1, 2 * size) ** 2  # a class far from the rest is small
    params["membership"][0, [-n_open, source]] += np.log([share, 1 - share])
    params["membership"] -= params["membership"][:, -1:]
    noise = size * random.normal(size=len(fewer)) * own_coordinates(mixture)[-n_open]
    return mixture.space.coordinates(params) + noise


def _scatter(
    mixture: Mixture, single: np.ndarray, n_open: int, random: np.random.Generator | None
) -> np.ndarray:
    """Equal classes around the one-class fit: at random, or from high scores to high hazards."""
    params = _copy_class(mixture, single, -1, slice(None))
    if "random" in params:
        params["random"] *= 0.8  # the classes take up some of the variation between subjects
    if random is not None:
        own = own_coordinates(mixture)[-n_open:].any(0)
        noise = random.uniform(0.2, 0.6) * random.normal(size=len(single)) * own
        return mixture.space.coordinates(params) + noise
    frailty = np.linspace(-1, 1, n_open)
    if "mean" in params:
        params["mean"][0] -= 0.5 * mixture.measurement.spread * frailty
    natural = mixture.describe(mixture.space.coordinates(params))[2]
    for name in mixture.transitions:
        natural[f"{name}/class"] = 0.7 * frailty
    theta = mixture.space.coordinates(mixture.working(natural))
    return theta + 0.02 * np.sin(np.arange(len(theta))) * own_coordinates(mixture).any(0)
