"""The map from theta to natural parameters in jmjax 0.1.0, from a file's own constants.

It is a frozen copy, and shares no code with the models. Every array has the points on its first
axis. Only analytic functions are used, so that a complex step gives the Jacobian exactly.
"""

from collections.abc import Mapping

import numpy as np

from jmjax.results.saving.version1.parts import (
    Fields,
    Markers,
    Theta,
    covariance_entries,
    transition,
)

ETA = 0.6
COMPLEX_STEP = 1e-30


class FirstScale:
    """The scale of a saved `mixture`, whose parameters have these `constraints` by name."""

    def __init__(self, mixture: Fields, constraints: Mapping[str, str]) -> None:
        self.model = mixture["model"]
        self.designs = mixture["designs"]
        self.constants = mixture["constants"]
        self.constraints = constraints
        self.is_bounded = np.array([constraint != "real" for constraint in constraints.values()])

    @np.errstate(all="ignore")  # a parameter that ran away may overflow
    def values(self, thetas: np.ndarray) -> np.ndarray:
        """The natural values of ``[point, theta]``, in the order of their names."""
        theta = Theta(thetas)
        if self.model["type"] == "ChangePointModel":
            parts = self._change_point(theta)
        else:
            parts = self._latent_class(theta)
        values = np.hstack([part.reshape(len(thetas), -1) for part in parts])
        if not values.shape[1] == thetas.shape[1] == len(self.constraints):
            raise ValueError("its parameters are not those of its model")
        return values

    def describe(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The natural values, and their Jacobian."""
        stepped = self.values(theta + COMPLEX_STEP * 1j * np.eye(len(theta)))
        return self.values(theta[None])[0], stepped.imag.T / COMPLEX_STEP

    def _change_point(self, theta: Theta) -> list[np.ndarray]:
        whiten = self.constants["whiten"]
        markers = Markers({self.model["marker"]: self.model["link"]}, self.constants["links"])

        def effects(key: str, size: float, intercept: float) -> np.ndarray:
            coefficients = size * theta.take(len(whiten[key])) @ whiten[key].T
            coefficients[:, 0] += intercept
            return coefficients

        line = effects("line", markers.spread, markers.centre)
        shift = line[:, :1] * markers.rescaled
        parts = [line[:, 1:] if markers.rescaled else line]
        for k, power in enumerate(range(2, self.model["degree"] + 1) or [1], 2):
            size = markers.spread / self.constants["span"] ** power
            parts.append(effects(f"trajectory{k}", size, -size / 4 if k == 2 else 0.0))
        factor = theta.random_factor(whiten["random"], markers.spread, diagonal=False)
        parts.append(covariance_entries(factor, diagonal=False))
        parts += markers.natural(theta, shift, unit=None)

        median, sd = self.constants["log_onset"]
        typical_changepoint = median - sd
        parts.append(effects("changepoint", sd, typical_changepoint))
        parts.append(1.2 * sd * np.exp(theta.take(1)))
        onset = effects("onset", sd, median)
        eta = ETA + 0.5 * theta.take(1)
        onset[:, :1] -= eta * typical_changepoint
        parts += [onset, eta, 0.7 * sd * np.exp(theta.take(1))]
        if self.model["cure"]:
            parts.append(effects("cure", 1.0, -1.5))
        return parts + self._transitions(theta, n_classes=1)

    def _latent_class(self, theta: Theta) -> list[np.ndarray]:
        n_classes = self.model["classes"]
        whiten = self.constants["membership"]
        parts = [whiten @ theta.take(len(whiten), n_classes - 1)]
        if self.model["markers"]:
            parts += self._trajectories(theta)
        return parts + self._transitions(theta, n_classes)

    def _trajectories(self, theta: Theta) -> list[np.ndarray]:
        model = self.model
        constants = self.constants["trajectories"]
        markers = Markers(model["markers"], self.constants["links"])
        n_classes = model["classes"]
        n_markers = len(model["markers"])
        diagonal = model["covariance"] == "diagonal"

        shares_intercept = f"mean.intercept[{n_classes}]" not in self.constraints
        is_specific = np.arange(len(constants["mean"])) < len(self.designs["by_class"]["names"])
        is_specific[0] = not shares_intercept
        mean = theta.regression(markers.spread * constants["mean"], is_specific.sum(), n_classes)
        mean[:, 0] += markers.centre
        factor = theta.random_factor(constants["random"], markers.spread, diagonal)
        class_scales = np.exp(theta.take(n_classes - 1 if model["class_variance"] else 0))
        n_own_intercepts = n_markers if model["marker_intercepts"] and n_markers > 1 else 0
        marker_sd = 0.3 * markers.spread * (1 + theta.take(n_own_intercepts))

        # With several links, the random intercept is the unit, and so every error has a name.
        unit_is_random = markers.rescaled and f"residual.sd({markers.anchor})" in self.constraints
        unit = np.ones((len(mean), 1))
        if unit_is_random:
            unit = np.sqrt((factor[:, 0] ** 2).sum(axis=1, keepdims=True))
        shift = mean[:, 0, :1] * markers.rescaled
        mean[:, 0] -= shift
        measurement = markers.natural(theta, shift, unit if unit_is_random else None)

        rows = [mean[:, k] if own else mean[:, k, -1:] for k, own in enumerate(is_specific)]
        parts = [np.hstack(rows)[:, int(markers.rescaled) :] / unit]
        if model["knot"]:
            middle, span = constants["time"]
            slope = markers.spread * model["knot"]["unit"] / span
            parts.append(middle + span * theta.take(n_classes))
            parts.append(slope * (theta.take(2 * n_classes) - 0.2) / unit)
        parts.append(covariance_entries(factor, diagonal)[:, int(unit_is_random) :] / unit**2)
        parts.append(class_scales)
        parts.append(marker_sd * np.where(marker_sd.real < 0, -1, 1) / unit)
        return parts + measurement

    def _transitions(self, theta: Theta, n_classes: int) -> list[np.ndarray]:
        parts = []
        for name, hazard in self.model["hazards"].items():
            n_specific = len(self.designs[f"{name}/by_class"]["names"]) - 1
            constants = self.constants["hazards"][name]
            parts += transition(theta, hazard, constants, n_specific, n_classes)
        return parts
