"""Starting points for several classes, grown one class at a time.

Fewer classes are fitted with the spare ones closed, so the same compiled code serves them all.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from jmjax.models.latent_class.labels import class_arrays, own_coordinates
from jmjax.models.mixture import Climb, Mixture

CLOSED = 1e4  # taken off a closed class's log odds
TRIES = 6  # for each number of classes short of the last
# Sizes of disturbance, in units of theta.
ONE_CLASS_NOISE = 0.3
EVEN_SPLIT, NEAR_SPLIT, FAR_SPLIT = 0.01, (0.3, 1.0), (1.0, 2.0)
SCATTER = (0.2, 0.6)


def starts(mixture: Mixture, random: np.random.Generator, climb: Climb) -> Iterator[np.ndarray]:
    """Spread the one-class fit out, then take turns to do so at random and to split a class."""
    n_classes, crude = mixture.n_classes, np.zeros(mixture.space.size)
    if n_classes == 1:
        yield crude
        while True:
            yield ONE_CLASS_NOISE * random.normal(size=len(crude))

    single, _ = climb(_with_open(mixture, 1), crude)
    yield _from_strong_to_frail(mixture, single)
    fewer = single
    for n_open in range(2, n_classes):
        tries = itertools.islice(_proposals(mixture, single, fewer, n_open, random), TRIES)
        reached = [climb(_with_open(mixture, n_open), start) for start in tries]
        fewer, _ = max(reached, key=lambda theta_and_height: theta_and_height[1])
    # A class split all but evenly starts at the height of one class fewer, so cannot end below it.
    yield _split(mixture, fewer, n_classes, random, EVEN_SPLIT)
    yield from _proposals(mixture, single, fewer, n_classes, random)


def _with_open(mixture: Mixture, n_open: int) -> Mixture:
    """The mixture with only its last classes open, since the last is the reference."""
    is_closed = np.arange(mixture.n_classes)[::-1] >= n_open
    return mixture.changed(constants=mixture.constants | {"closed": CLOSED * is_closed})


def _proposals(
    mixture: Mixture,
    single: np.ndarray,
    fewer: np.ndarray,
    n_open: int,
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    while True:
        yield _split(mixture, fewer, n_open, random, random.uniform(*NEAR_SPLIT))
        yield _scattered(mixture, single, n_open, random)
        yield _split(mixture, fewer, n_open, random, random.uniform(*FAR_SPLIT))


def _with_copies(
    mixture: Mixture, theta: np.ndarray, source: int, copies: slice
) -> dict[str, np.ndarray]:
    """The arrays at theta, with some classes made the same as another."""
    arrays = mixture.space.values(theta)
    for key in class_arrays(mixture):
        arrays[key][..., copies] = arrays[key][..., source, None]
    return arrays


def _split(
    mixture: Mixture, fewer: np.ndarray, n_open: int, random: np.random.Generator, size: float
) -> np.ndarray:
    """Open one more class as a disturbed copy of another, and share that one's members."""
    source = -int(random.integers(1, n_open))
    arrays = _with_copies(mixture, fewer, source, slice(1 - n_open))
    share = random.uniform(0.1, 0.5) / max(1, 2 * size) ** 2  # a class far from the rest is small
    arrays["membership"][0, [-n_open, source]] += np.log([share, 1 - share])
    arrays["membership"] -= arrays["membership"][:, -1:]
    noise = size * random.normal(size=len(fewer)) * own_coordinates(mixture)[-n_open]
    return mixture.space.coordinates(arrays) + noise


def _equal_classes(mixture: Mixture, single: np.ndarray) -> dict[str, np.ndarray]:
    arrays = _with_copies(mixture, single, -1, slice(None))
    if "random" in arrays:
        arrays["random"] *= 0.8  # the classes take up some of the variation between subjects
    return arrays


def _scattered(
    mixture: Mixture, single: np.ndarray, n_open: int, random: np.random.Generator
) -> np.ndarray:
    """Equal classes, at random around the one-class fit."""
    is_own = own_coordinates(mixture)[-n_open:].any(0)
    noise = random.uniform(*SCATTER) * random.normal(size=len(single)) * is_own
    return mixture.space.coordinates(_equal_classes(mixture, single)) + noise


def _from_strong_to_frail(mixture: Mixture, single: np.ndarray) -> np.ndarray:
    """Equal classes around the one-class fit, from high scores to high hazards."""
    arrays = _equal_classes(mixture, single)
    frailty = np.linspace(-1, 1, mixture.n_classes)
    if "mean" in arrays:
        arrays["mean"][0] -= 0.5 * mixture.measurement.spread * frailty
    natural = mixture.describe(mixture.space.coordinates(arrays)).arrays
    for transition in mixture.transitions.values():
        natural[f"{transition.key}/class"] = 0.7 * frailty
    theta = mixture.theta_of(natural)
    tie_breaker = 0.02 * np.sin(np.arange(len(theta))) * own_coordinates(mixture).any(0)
    return theta + tie_breaker
