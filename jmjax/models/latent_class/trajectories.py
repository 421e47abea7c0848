"""The latent process's designs and parameters: fixed effects, random effects and the knot."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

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
from jmjax.engine.intervals import SeenEffects
from jmjax.errors import ModelError
from jmjax.models import random_effects
from jmjax.models.latent_class.description import LatentClassModel
from jmjax.models.latent_class.equations import Visit
from jmjax.models.measurement import Measurement
from jmjax.parameters import (
    Group,
    Label,
    Segment,
    class_labels,
    each_free,
    per_class,
    regression,
    whitening,
)

MEAN_DESIGNS = ("by_class", "common", "contrasts")
# Where the search starts, in standard deviations of the scores.
MARKER_SD = 0.3
KNOT_SLOPE = -0.2  # over one of the visit times'


class TrajectoryFacts(TypedDict):
    """Two whitenings, the mean's design at the average visit, and the times' mean and spread."""

    mean: np.ndarray
    random: np.ndarray
    average: np.ndarray
    time: np.ndarray


@dataclass(frozen=True)
class Trajectories:
    """The marker half of a latent class model. The mean's first row is always the intercept."""

    model: LatentClassModel
    measurement: Measurement
    facts: TrajectoryFacts
    designs: Mapping[str, Design]

    @staticmethod
    def learn(
        model: LatentClassModel, cohort: Cohort, scores: Scores
    ) -> tuple[TrajectoryFacts, dict[str, Design]]:
        """The facts and designs."""
        source = cohort.visit_source(scores.visit)
        formulas = {key: with_intercept(getattr(model, key)) for key in MEAN_DESIGNS}
        designs, matrices = {}, {}
        for key, formula in (formulas | {"random": model.random}).items():
            designs[key], matrices[key] = Design.learn(formula, source)
        mean = _mean_design(model, matrices, scores.marker)

        # A link's location can stand in for a marker's mean, and a knot's slope for time.
        markers = enumerate(model.links)
        hidden = {f"link of {name}": scores.marker == k for k, name in markers if k > 0}
        if model.knot:
            hidden["the knot's slope"] = scores.time
        terms = [*_mean_terms(model, designs), *hidden]
        check_independent(np.vstack([mean, *hidden.values()]), terms, "the trajectory")

        random = matrices["random"]
        if model.knot and model.knot.random:
            since = (scores.time - scores.time.mean()) / model.knot.unit
            random = np.vstack([random, since.clip(max=0), since.clip(0)])
        if model.class_variance and not len(random):
            raise ModelError("class_variance scales the random effects, and there are none.")
        moments = check_independent(random, random_terms(model, designs), "the random effects")
        if model.covariance == "diagonal":
            moments = moments * np.eye(len(moments))

        # Upper triangular whitening lets the class-specific rows absorb the common ones' means.
        order = np.argsort(~_is_specific(model, designs), kind="stable")
        whiten_in_order = whitening(mean[order] @ mean[order].T / mean.shape[1])
        facts: TrajectoryFacts = {
            "mean": whiten_in_order[np.argsort(order)],
            "average": mean.mean(1),
            "random": whitening(moments),
            "time": np.array([scores.time.mean(), scores.time.std()]),
        }
        return facts, designs

    @property
    def is_diagonal(self) -> bool:
        """Whether the random effects are independent."""
        return self.model.covariance == "diagonal"

    @property
    def unit_is_random(self) -> bool:
        """Several links share the random intercept's scale; one link takes its error's."""
        has_several = len(self.model.links) > 1
        return self.measurement.rescaled and has_several and has_intercept(self.model.random)

    @property
    def seen_effects(self) -> SeenEffects | None:
        """With intercepts of their own, those of the markers that have no edges need no nodes."""
        if not self.model.own_intercepts:
            return None
        n_shared, links = len(self.facts["random"]), self.model.links.values()
        shared = list(range(n_shared))
        own = [n_shared + marker for marker, link in enumerate(links) if link.has_edges]
        each_alone = np.eye(n_shared + len(links))
        if len(own) == 1 and has_intercept(self.model.random):
            # That marker sees only the sum of the shared intercept and its own.
            sums = each_alone[shared]
            sums[0, own] = 1
            return SeenEffects.of(shared, sums)
        if not shared:  # one that is always 0 spares the integral a special case
            return SeenEffects.of([0, *own], np.pad(each_alone[own], ((1, 0), (0, 0))), len(own))
        return SeenEffects.of(shared + own, each_alone[shared + own], len(own))

    def segments(self) -> list[Segment]:
        """The parameters."""
        n_classes, spread = self.model.classes, self.measurement.spread
        n_specific = int(_is_specific(self.model, self.designs).sum())
        mean = regression(spread * self.facts["mean"], n_specific, n_classes)
        is_scaled = (np.arange(n_classes) < n_classes - 1) & self.model.class_variance
        marker_sds = np.full(len(self.model.own_intercepts), MARKER_SD * spread)
        segments = [
            Segment("mean", mean, self.measurement.centre * np.eye(len(mean))[:, :1]),
            random_effects.factor_segment(self.facts["random"], spread, self.is_diagonal),
            each_free("random/scale", np.ones(n_classes), "positive", is_scaled),
            Segment("marker_sd", np.diag(marker_sds), marker_sds),
            *self.measurement.segments(),
        ]
        if self.model.knot:
            middle, span = self.facts["time"]
            slope, each_class = spread * self.model.knot.unit / span, np.eye(n_classes)
            slopes = per_class(slope * np.eye(2), each_class)
            segments.append(Segment("knot", per_class(np.full((1, 1), span), each_class), middle))
            segments.append(Segment("knot/slopes", slopes, KNOT_SLOPE * slope))
        return segments

    def groups(self) -> list[Group]:
        """The parameters' names."""
        model, n_classes = self.model, self.model.classes
        groups = [Group("mean", self._mean_labels(), by_class=True)]
        if model.knot:
            slopes = [class_labels(f"knot.{term}", n_classes) for term in ("u", "v")]
            groups.append(Group("knot", [class_labels("knot.time", n_classes)], by_class=True))
            groups.append(Group("knot/slopes", slopes, by_class=True))
        scales: list[Label] = [None] * n_classes
        if model.class_variance:
            scales[:-1] = class_labels("random.scale", n_classes)[:-1]
        terms = random_terms(model, self.designs)
        marker_sds = [f"marker.sd({name})" for name in model.own_intercepts]
        noise_is_unit = self.measurement.rescaled and not self.unit_is_random
        return [
            *groups,
            random_effects.covariance_group(terms, self.is_diagonal, self.unit_is_random),
            Group("random/scale", scales, "positive", held=1.0, by_class=True),
            Group("marker_sd", marker_sds, "nonnegative"),
            *self.measurement.groups(noise_is_unit),
        ]

    def levels(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """Each class's mean trajectory, averaged over the training visits."""
        levels = self.facts["average"] @ arrays["mean"]
        if (knot := self.model.knot) is None:
            return levels
        middle, span = self.facts["time"]
        u = (middle + span * np.array([[-1], [1]]) - arrays["knot"]) / knot.unit
        terms = np.stack([u, np.hypot(u, knot.smoothing)]).mean(1)
        return levels + (arrays["knot/slopes"] * terms).sum(0)

    def visit_designs(self, source: Source, time: np.ndarray, marker: np.ndarray) -> Visit:
        """X and Z."""
        matrices = {key: self.designs[key].matrix(source) for key in MEAN_DESIGNS}
        has_own = bool(self.model.own_intercepts)
        return Visit(
            mean=_mean_design(self.model, matrices, marker),
            random=self.designs["random"].matrix(source),
            own_intercepts=self.measurement.indicators(marker) if has_own else None,
            time=time if self.model.knot else None,
        )

    def _mean_labels(self) -> list[list[Label]]:
        terms = _mean_terms(self.model, self.designs)
        each = zip(terms, _is_specific(self.model, self.designs), strict=True)
        labels = [class_labels(term, self.model.classes, is_own) for term, is_own in each]
        if self.measurement.rescaled:  # the link takes up the first class's intercept
            labels[0] = [None if label == labels[0][0] else label for label in labels[0]]
        return labels


def random_terms(model: LatentClassModel, designs: Mapping[str, Design]) -> list[str]:
    """The random effects that all markers share."""
    slopes = ["before", "after"] if model.knot and model.knot.random else []
    return [*designs["random"].names, *slopes]


def _mean_design(
    model: LatentClassModel, matrices: Mapping[str, np.ndarray], marker: np.ndarray
) -> np.ndarray:
    last = len(model.links) - 1
    signs = [(marker == k).astype(float) - (marker == last) for k in range(last)]
    contrasts = [term * sign for term in matrices["contrasts"][1:] for sign in signs]
    return np.vstack([matrices["by_class"], matrices["common"][1:], *contrasts])


def _mean_terms(model: LatentClassModel, designs: Mapping[str, Design]) -> list[str]:
    by_class, common, contrasts = (designs[key].names[1:] for key in MEAN_DESIGNS)
    fixed = [f"mean.{term}" for term in (INTERCEPT, *by_class, *common)]
    all_but_last = list(model.links)[:-1]
    return fixed + [f"contrast.{term}({name})" for term in contrasts for name in all_but_last]


def _is_specific(model: LatentClassModel, designs: Mapping[str, Design]) -> np.ndarray:
    """Which rows of the mean differ by class."""
    is_specific = np.arange(len(_mean_terms(model, designs))) < len(designs["by_class"].names)
    is_specific[0] = has_intercept(model.by_class)
    return is_specific
