"""The links', hazards' and random effects' share of the frozen map in `scale`."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

Fields: TypeAlias = dict[str, Any]  # a record as the file has it, with its "type"

NOISE_SHARE = 0.6
LEAST_WEIBULL_SHAPE = 0.05
MOST_LOG_WEIBULL_SCALE = 300
MOST_BETA_SHAPE = 50
BETA_TERMS = np.arange(200.0)
IDENTITY = "links.Identity"


class Theta:
    """``[point, theta]``, whose entries are used up from left to right."""

    def __init__(self, points: np.ndarray) -> None:
        self.left = points

    def take(self, *shape: int) -> np.ndarray:
        """The next entries, as ``[point, *shape]``."""
        taken, self.left = np.hsplit(self.left, [math.prod(shape)])
        return taken.reshape(len(taken), *shape)

    def regression(self, whiten: np.ndarray, n_specific: int, n_classes: int) -> np.ndarray:
        """``[point, term, class]`` coefficients, from entries of which some differ by class."""
        specific = whiten[:, :n_specific] @ self.take(n_specific, n_classes)
        common = whiten[:, n_specific:] @ self.take(len(whiten) - n_specific, 1)
        return specific + common

    def random_factor(self, whiten: np.ndarray, spread: float, diagonal: bool) -> np.ndarray:
        """A factor of the random effects' covariance."""
        size = len(whiten)
        is_free = np.eye(size, dtype=bool) if diagonal else np.tri(size, dtype=bool)
        triangle = np.zeros((len(self.left), size, size), self.left.dtype)
        triangle[:, is_free] = 0.5 * self.take(is_free.sum())
        start = np.diag(np.where(np.arange(size) == 0, 0.6, 0.25))
        return spread * whiten @ (start + triangle)


def covariance_entries(factor: np.ndarray, diagonal: bool) -> np.ndarray:
    """The named entries of a covariance matrix, row by row."""
    size = factor.shape[1]
    is_named = np.eye(size, dtype=bool) if diagonal else np.tri(size, dtype=bool).T
    return (factor @ factor.swapaxes(1, 2))[:, is_named]


class Markers:
    """The links by marker, and their constants."""

    def __init__(self, links: Mapping[str, Fields], constants: Mapping[str, Fields]) -> None:
        self.links = links
        self.constants = constants
        self.anchor = min(links, key=lambda name: links[name]["type"] != IDENTITY)
        self.rescaled = links[self.anchor]["type"] != IDENTITY
        self.centre = 0.0 if self.rescaled else float(constants[self.anchor]["centre"])
        self.spread = 1 / NOISE_SHARE if self.rescaled else float(constants[self.anchor]["spread"])

    def natural(self, theta: Theta, shift: np.ndarray, unit: np.ndarray | None) -> list[np.ndarray]:
        """The errors' standard deviations, and then each link's parameters.

        The latent process is ``(inside - shift) / unit``. With no unit, the anchor's error is it.
        """
        divisor = 1.0 if unit is None else unit
        parts = []
        for name in self.links:
            if name != self.anchor or not self.rescaled:
                parts.append(NOISE_SHARE * self.spread * np.exp(theta.take(1)) / divisor)
            elif unit is not None:
                parts.append(1 / unit)

        for name, link in self.links.items():
            if link["type"] == IDENTITY:
                continue
            constants = self.constants[name]
            shapes = np.exp(theta.take(2 if link["type"] == "links.Beta" else 0))
            weights = self._weights(theta, link, constants) / divisor
            location = 0.0 if name == self.anchor else self.centre + self.spread * theta.take(1)
            parts += _link(link, constants, shapes, weights, (location - shift) / divisor)
        return parts

    def _weights(self, theta: Theta, link: Fields, constants: Fields) -> np.ndarray:
        slope = self.spread / constants["spread"]
        if link["type"] != "links.Splines":
            return slope * np.exp(theta.take(1))
        knots = np.pad(constants["knots"], 2, mode="edge")
        widths = (knots[3:] - knots[:-3]) / 3
        return slope * widths * (1 + theta.take(len(widths))) ** 2


def _link(
    link: Fields, constants: Fields, shapes: np.ndarray, weights: np.ndarray, location: np.ndarray
) -> list[np.ndarray]:
    if link["type"] == "links.Linear":
        return [constants["centre"] - location / weights, 1 / weights]
    if link["type"] == "links.Splines":
        return [location - weights @ constants["at_centre"][:, None], weights]

    a, b = np.hsplit(shapes, 2)
    width = link["high"] - link["low"] + 2 * link["margin"]
    centre = float(constants["centre"] - link["low"] + link["margin"]) / width
    whole = _beta_integral(a, b, 0.5) + _beta_integral(b, a, 0.5)
    whole = np.where(np.maximum(a.real, b.real) > MOST_BETA_SHAPE, np.nan, whole)
    if centre <= 0.5:
        level = _beta_integral(a, b, centre) / whole
    else:
        level = 1 - _beta_integral(b, a, 1 - centre) / whole
    scale = centre ** (a - 1) * (1 - centre) ** (b - 1) / whole / width / weights
    return [a, b, level - location * scale, scale]


def _beta_integral(a: np.ndarray, b: np.ndarray, x: float) -> np.ndarray:
    """``integral_0^x t^(a-1) (1-t)^(b-1) dt`` for x <= 1/2, by its series."""
    ratios = x * (a + b + BETA_TERMS) / (a + 1 + BETA_TERMS)
    total = 1 + ratios.cumprod(axis=1).sum(axis=1, keepdims=True)
    return x**a * (1 - x) ** b * total / a


def transition(
    theta: Theta, hazard: Fields, constants: Fields, n_specific: int, n_classes: int
) -> list[np.ndarray]:
    """A hazard's baseline at covariates of 0, its classes' levels, and its log hazard ratios."""
    is_specific = hazard["classes"] == "specific"
    n_levels = n_classes - 1 if hazard["classes"] == "proportional" else 0
    rough = constants["baseline"]["rough"][:, None]
    entries = theta.take(len(rough), n_classes if is_specific else 1)
    levels = theta.take(n_levels)
    effects = theta.regression(0.5 * constants["whiten"], n_specific, n_classes)

    # Inside, a baseline is that of the average subject.
    intercepts = -(constants["means"] @ effects)
    if hazard["classes"] == "common":
        intercepts = intercepts.mean(axis=1, keepdims=True)
    log_factor = intercepts if is_specific else intercepts[:, -1:]
    levels = levels + intercepts[:, :n_levels] - intercepts[:, -1:]

    if hazard["type"] == "hazards.Weibull":
        shape = LEAST_WEIBULL_SHAPE + np.exp(rough[0] + 0.5 * entries[:, 0])
        level = rough[1] + entries[:, 1] + log_factor
        log_scale = constants["baseline"]["centre"] - level / shape
        bounded = log_scale.real.clip(-MOST_LOG_WEIBULL_SCALE, MOST_LOG_WEIBULL_SCALE)
        baseline = [shape, np.exp(np.where(bounded == log_scale.real, log_scale, bounded))]
    else:
        baseline = [rough * (1 + entries) ** 2 * np.exp(log_factor[:, None])]
    return [*baseline, levels, effects[:, :n_specific], effects[:, n_specific:, -1]]
