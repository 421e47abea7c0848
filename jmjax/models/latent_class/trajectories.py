"""The latent process's designs and parameters: fixed effects, random effects and the knot."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from jmjax.data.cohort import Cohort, Scores
from jmjax.data.formulas import (
    INTERCEPT,
    Design,
    Source,
    check_independent,
    has_intercept,
    with_intercept,
)
from jmjax.errors import ModelError
from jmjax.models.measurement import (
    Measurement,
    random_block,
    random_coefficients,
    random_factor,
    random_group,
)
from jmjax.numerics.blocks import Tree
from jmjax.parameters import (
    Arrays,
    Block,
    Group,
    class_labels,
    each_free,
    per_class,
    regression,
    whitening,
)

PARTS = ("by_class", "common", "contrasts")


@dataclass(frozen=True)
class Trajectories:
    """The marker half of a latent class model. The mean's first row is always the intercept."""

    model: Any
    measurement: Measurement
    constants: Arrays

    @staticmethod
    def learn(model: Any, cohort: Cohort, scores: Scores) -> tuple[Arrays, dict[str, Design]]:
        """The constants and designs."""
        source = cohort.visit_source(scores.visit)
        formulas = {x: with_intercept(getattr(model, x)) for x in PARTS} | {"random": model.random}
        learnt = {key: Design.learn(formula, source) for key, formula in formulas.items()}
        designs = {key: design for key, (design, _) in learnt.items()}
        mean = _mean_design(model, [learnt[x][1] for x in PARTS], scores.marker)
        names, random = _mean_terms(model, designs), learnt["random"][1]

        # A link's location can stand in for a marker's mean, and a knot's slope for time.
        hidden = {f"link of {x}": scores.marker == k for k, x in enumerate(model.links) if k}
        if model.knot:
            hidden["the knot's slope"] = scores.time
        check_independent(np.vstack([mean, *hidden.values()]), [*names, *hidden], "the trajectory")
        if model.knot and model.knot.random:
            since = (scores.time - scores.time.mean()) / model.knot.unit
            random = np.vstack([random, since.clip(max=0), since.clip(0)])
        if model.class_variance and not len(random):
            raise ModelError("class_variance scales the random effects, and there are none.")
        moments = check_independent(random, random_terms(model, designs), "the random effects")

        # Upper triangular whitening lets the class-specific rows absorb the common ones' means.
        order = np.argsort(~_specific(model, designs), kind="stable")
        constants = {
            "mean": whitening(mean[order] @ mean[order].T / mean.shape[1])[np.argsort(order)],
            "average": mean.mean(1),
            "random": whitening(
                moments * (np.eye(len(moments)) if model.covariance == "diagonal" else 1)
            ),
            "time": np.array([scores.time.mean(), scores.time.std()]),
        }
        return constants, designs

    @property
    def _diagonal(self) -> bool:
        return self.model.covariance == "diagonal"

    @property
    def _unit_is_random(self) -> bool:
        """Several links share the random intercept's scale; one link takes its error's."""
        several = len(self.model.links) > 1
        return self.measurement.rescaled and several and has_intercept(self.model.random)

    def blocks(self, designs: Mapping[str, Design]) -> list[Block]:
        """The parameters."""
        count, measurement, constants = self.model.classes, self.measurement, self.constants
        spread, n_specific = measurement.spread, _specific(self.model, designs).sum()
        start = measurement.centre * np.eye(len(constants["mean"]))[:, :1]
        scaled = (np.arange(count) < count - 1) & self.model.class_variance
        intercepts = np.full(len(self.model.own_intercepts), 0.3 * spread)
        blocks = [
            Block("mean", regression(spread * constants["mean"], n_specific, count), start),
            random_block(constants["random"], spread, self._diagonal),
            each_free("random/scale", np.ones(count), "positive", scaled),
            Block("marker_sd", np.diag(intercepts), intercepts),
            *measurement.blocks(),
        ]
        if self.model.knot:
            middle, span = constants["time"]
            slope = spread * self.model.knot.unit / span
            blocks += [
                Block("knot", per_class(np.full((1, 1), span), np.eye(count)), middle),
                Block("knot/slopes", per_class(slope * np.eye(2), np.eye(count)), -0.2 * slope),
            ]
        return blocks

    def groups(self, designs: Mapping[str, Design]) -> list[Group]:
        """The parameters' names."""
        model, count, rescaled = self.model, self.model.classes, self.measurement.rescaled
        terms, specific = _mean_terms(model, designs), _specific(model, designs)
        mean = [class_labels(x, count, own) for x, own in zip(terms, specific, strict=True)]
        if rescaled:
            mean[0] = [None if label == mean[0][0] else label for label in mean[0]]
        scales = class_labels("random.scale", count)[:-1] if model.class_variance else []
        groups = [
            Group("mean", mean, by_class=True),
            random_group(random_terms(model, designs), self._diagonal, self._unit_is_random),
            Group("random/scale", scales + [None] * (count - len(scales)), "positive", 1.0, True),
            Group(
                "marker_sd",
                [f"marker.sd({x})" for x in model.own_intercepts],
                "nonnegative",
            ),
            *self.measurement.groups(noise_is_unit=rescaled and not self._unit_is_random),
        ]
        if model.knot:
            slopes = [class_labels(f"knot.{x}", count) for x in "uv"]
            groups[1:1] = [
                Group("knot", [class_labels("knot.time", count)], by_class=True),
                Group("knot/slopes", slopes, by_class=True),
            ]
        return groups

    def coefficients(self, params: Arrays) -> Arrays:
        """What the equations need of the parameters."""
        scales = params["random/scale"] if self.model.class_variance else np.ones(1)
        n_shared, n_own = len(params["random"]), len(self.model.own_intercepts)
        shared = jnp.pad(params["random"], (0, n_own))[:, :, None] * scales
        own = jnp.diag(jnp.pad(params["marker_sd"], (n_shared, 0)))[:, :, None]
        same = {key: params[key] for key in ("mean", "knot", "knot/slopes") if key in params}
        return same | random_coefficients(shared + own) | self.measurement.coefficients(params)

    def _moved(self, arrays: Arrays, shift: Any, unit: Any) -> Arrays:
        """The arrays that are the same on both scales, but for the latent process's."""
        mean = arrays["mean"] - shift * np.eye(len(arrays["mean"]))[:, :1]
        moved = {"mean": mean / unit, "marker_sd": abs(arrays["marker_sd"]) / unit}
        if self.model.knot:
            moved |= {"knot": arrays["knot"], "knot/slopes": arrays["knot/slopes"] / unit}
        return moved | {"random/scale": arrays["random/scale"] / arrays["random/scale"][-1]}

    def convention(self, params: Arrays) -> tuple[Any, Any]:
        """The shift and unit from the latent process inside to the natural one."""
        shift = params["mean"][0, 0] if self.measurement.rescaled else 0.0
        return shift, (params["random"][0] ** 2).sum() ** 0.5 if self._unit_is_random else 1.0

    def natural(self, params: Arrays) -> Arrays:
        """The arrays of the `groups`."""
        shift, unit = self.convention(params)
        natural = self._moved(params, shift, unit) | self.measurement.natural(params, shift, unit)
        return natural | {"random": params["random"] @ params["random"].T / unit**2}

    def working(self, natural: Arrays) -> Arrays:
        """The inverse of `natural`, whichever class is the reference."""
        params, shift, unit = self.measurement.working(natural)
        covariance = natural["random"] * (natural["random/scale"][-1] / unit) ** 2
        factor = random_factor(covariance, self.constants["random"], self._diagonal)
        return params | self._moved(natural, shift, unit) | {"random": factor}

    def levels(self, params: Arrays) -> np.ndarray:
        """Each class's mean trajectory, averaged over the training visits."""
        levels = self.constants["average"] @ params["mean"]
        if knot := self.model.knot:
            middle, span = self.constants["time"]
            u = (middle + span * np.array([[-1], [1]]) - params["knot"]) / knot.unit
            terms = np.stack([u, np.hypot(u, knot.smoothing)]).mean(1)
            levels = levels + (params["knot/slopes"] * terms).sum(0)
        return levels

    def visit_arrays(self, designs: Mapping[str, Design], source: Source, marker: Any) -> Tree:
        """X and Z."""
        mean = _mean_design(self.model, [designs[x].matrix(source) for x in PARTS], marker)
        return {"mean": mean, "random": designs["random"].matrix(source)}


def _mean_design(model: Any, parts: list[np.ndarray], marker: np.ndarray) -> np.ndarray:
    by_class, common, contrasts = parts
    last = len(model.links) - 1
    signs = [(marker == k) * 1.0 - (marker == last) for k in range(last)]
    return np.vstack([by_class, common[1:], *(x * sign for x in contrasts[1:] for sign in signs)])


def _mean_terms(model: Any, designs: Mapping[str, Design]) -> list[str]:
    by_class, common, contrasts = (designs[x].names[1:] for x in PARTS)
    fixed = [f"mean.{x}" for x in (INTERCEPT, *by_class, *common)]
    return fixed + [f"contrast.{x}({name})" for x in contrasts for name in list(model.links)[:-1]]


def _specific(model: Any, designs: Mapping[str, Design]) -> np.ndarray:
    """Which rows of the mean differ by class."""
    specific = np.arange(len(_mean_terms(model, designs))) < len(designs["by_class"].names)
    specific[0] = has_intercept(model.by_class)
    return specific


def random_terms(model: Any, designs: Mapping[str, Design]) -> list[str]:
    """The random effects that all markers share."""
    slopes = ["before", "after"] if model.knot and model.knot.random else []
    return [*designs["random"].names, *slopes]
