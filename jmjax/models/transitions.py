"""One transition's proportional hazard: a baseline, covariates, and how classes differ."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.data.columns import refuse
from jmjax.data.formulas import Design, Source, check_independent, with_intercept
from jmjax.data.outcomes import DEATH_AFTER_ONSET, Episodes, Events
from jmjax.errors import DataError
from jmjax.hazards import Hazard, Weibull
from jmjax.models.events import Intensity
from jmjax.numerics.blocks import Tree
from jmjax.numerics.taylor import exp, linear
from jmjax.parameters import (
    Arrays,
    Block,
    Group,
    class_labels,
    per_class,
    regression,
    whitening,
)


@dataclass(frozen=True)
class Transition:
    """A hazard in a model. `latent` names its covariates that depend on the component."""

    name: str
    hazard: Hazard
    n_classes: int
    constants: Arrays
    latent: tuple[str, ...] = ()

    @staticmethod
    def learn(
        name: str, hazard: Hazard, cohort: Cohort, latent: np.ndarray | None = None
    ) -> tuple[Arrays, dict[str, Design]]:
        """The constants and designs; `latent` holds typical values of the latent covariates."""
        episodes = episodes_of(cohort, name, hazard.semi_markov)
        if isinstance(hazard, Weibull):
            check_log_scale(cohort, name, hazard.semi_markov)
        baseline = hazard.learn(episodes)
        _check_support(name, hazard.support(baseline), episodes, cohort, hazard.semi_markov)

        formulas = {f"{name}/by_class": hazard.by_class, f"{name}/common": hazard.covariates}
        source = cohort.subject_source
        learnt = {key: Design.learn(with_intercept(x), source) for key, x in formulas.items()}
        (first, specific), (second, common) = learnt.values()
        matrix = np.vstack([specific, common[1:]])
        check_independent(matrix, first.names + second.names[1:], f"the hazard of {name}")
        latent = np.zeros((0, 1)) if latent is None else latent
        means = np.r_[matrix[1:].mean(1), latent.mean(1)]
        spread, n_seen = np.zeros((len(means), len(means))), len(matrix) - 1
        for place, x in ((slice(n_seen), matrix[1:]), (slice(n_seen, None), latent)):
            centred = x - means[place, None]
            spread[place, place] = centred @ centred.T / x.shape[1]
        constants = {"baseline": baseline, "means": means, "whiten": whitening(spread)}
        constants["typical_time"] = np.asarray(episodes.stop[episodes.happened].mean())
        return constants, {key: design for key, (design, _) in learnt.items()}

    def _key(self, part: str) -> str:
        return f"{self.name}/{part}"

    def _terms(self, designs: Mapping[str, Design]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        specific, common = (designs[self._key(x)].names[1:] for x in ("by_class", "common"))
        return specific, common + self.latent

    def blocks(self, designs: Mapping[str, Design]) -> list[Block]:
        """The parameters."""
        count, one = self.n_classes, self.hazard.block(self.constants["baseline"])
        copies = np.eye(count) if self.hazard.classes == "specific" else np.ones((count, 1))
        levels = np.eye(count)[:, : count - 1 if self.hazard.classes == "proportional" else 0]
        effects = regression(0.5 * self.constants["whiten"], len(self._terms(designs)[0]), count)
        return [
            Block(
                self._key("baseline"),
                per_class(one.matrix, copies),
                one.offset[:, None],
                one.constraint,
            ),
            Block(self._key("class"), levels),
            Block(self._key("effects"), effects),
        ]

    def groups(self, designs: Mapping[str, Design]) -> list[Group]:
        """The parameters' names."""
        count, hazard, (specific, common) = self.n_classes, self.hazard, self._terms(designs)
        baseline = [
            class_labels(f"{self.name}.{x}", count, hazard.classes == "specific")
            for x in hazard.labels(self.constants["baseline"])
        ]
        levels = class_labels(f"{self.name}.class", count)[:-1] * (hazard.classes == "proportional")
        effects = [
            class_labels(f"{self.name}.{x}", count, x in specific) for x in specific + common
        ]
        return [
            Group(self._key("baseline"), baseline, hazard.constraint, by_class=True),
            Group(self._key("class"), levels + [None] * (count - len(levels)), by_class=True),
            Group(self._key("effects"), np.reshape(effects, (-1, count)), by_class=True),
        ]

    def _centring(self, effects: Any) -> Any:
        """Inside, a baseline is that of the average subject, which keeps it apart from effects."""
        shift = -(self.constants["means"] @ effects)
        return shift * 0 + shift.mean() if self.hazard.classes == "common" else shift

    def _intercepts(self, params: Arrays) -> Any:
        return params[self._key("class")] + self._centring(params[self._key("effects")])

    def coefficients(self, params: Arrays) -> Arrays:
        """What `intensity` needs of the parameters."""
        effects = params[self._key("effects")]
        n_seen = len(effects) - len(self.latent)
        own = self.hazard.coefficients(params[self._key("baseline")])
        stack = np.vstack if isinstance(effects, np.ndarray) else jnp.vstack
        return {
            **{self._key(f"baseline/{part}"): value for part, value in own.items()},
            self._key("effects"): stack([self._intercepts(params), effects[:n_seen]]),
            self._key("latent"): effects[n_seen:],
        }

    def natural(self, params: Arrays) -> Arrays:
        """The baseline at covariates of 0, and the log hazard ratios."""
        intercepts = self._intercepts(params)
        factor = intercepts if self.hazard.classes == "specific" else intercepts[-1]
        baseline = params[self._key("baseline")]
        return {
            self._key("baseline"): self.hazard.natural(
                self.constants["baseline"], baseline, factor
            ),
            self._key("class"): intercepts - factor,
            self._key("effects"): params[self._key("effects")],
        }

    def working(self, natural: Arrays) -> Arrays:
        """The inverse of `natural`, whichever class is the reference."""
        effects, baseline = natural[self._key("effects")], natural[self._key("baseline")]
        levels = natural[self._key("class")] - self._centring(effects)
        factor = levels if self.hazard.classes == "specific" else levels[-1]
        return {
            self._key("baseline"): self.hazard.working(
                self.constants["baseline"], baseline, factor
            ),
            self._key("class"): levels - factor,
            self._key("effects"): effects,
        }

    def typical_burden(self, params: Arrays) -> np.ndarray:
        """Each class's cumulative hazard for the average subject, at the average event time."""
        average = {self._key("effects"): np.r_[1, self.constants["means"]][:, None, None, None]}
        time = self.clock(self.constants["typical_time"].reshape(1, 1, 1))
        return self.intensity(self.coefficients(params), average).cumulative(time).ravel()

    def subject_arrays(self, designs: Mapping[str, Design], source: Source) -> Tree:
        """The covariates."""
        specific, common = (designs[self._key(x)].matrix(source) for x in ("by_class", "common"))
        return {self._key("effects"): np.vstack([specific, common[1:]])[:, None, None]}

    def clock(self, times: np.ndarray) -> Tree:
        """The baseline's design at these times."""
        return self.hazard.design(self.constants["baseline"], times)

    def intensity(self, c: Arrays, block: Tree, latent: Any = ()) -> Intensity:
        """``alpha0(t) exp(X gamma)`` for each component and subject."""
        prefix = self._key("baseline/")
        own = {key.removeprefix(prefix): x for key, x in c.items() if key.startswith(prefix)}
        log_ratio = linear(c[self._key("effects")], block[self._key("effects")])
        if self.latent:
            log_ratio = log_ratio + linear(c[self._key("latent")], latent)
        ratio = exp(log_ratio)
        return Intensity(
            lambda design: self.hazard.cumulative(own, design) * ratio,
            lambda design: self.hazard.log_rate(own, design) + log_ratio,
        )


def events_of(cohort: Cohort) -> Events:
    """The events of a cohort that must have some."""
    if cohort.events is None:
        raise DataError("This needs the subjects' events. Give the Cohort an outcome.")
    return cohort.events


def episodes_of(cohort: Cohort, name: str, semi_markov: bool = False) -> Episodes:
    """Rough times at risk of a transition, which must have happened to someone."""
    events = events_of(cohort)
    assert cohort.columns.outcome is not None
    episodes = cohort.columns.outcome.episodes(events)[name]
    if not episodes.happened.any():
        raise DataError(f"The cause {name!r} has no events, so its hazard cannot be estimated.")
    if semi_markov:
        span = (0.0, (events.end - events.last_healthy).max())
        return Episodes(0 * episodes.start, episodes.stop - episodes.start, episodes.happened, span)
    return episodes


def check_log_scale(cohort: Cohort, name: str, semi_markov: bool = False) -> None:
    """Refuse times that a hazard on the log scale cannot take."""
    events = events_of(cohort)
    if semi_markov:
        refuse(
            events.died & (events.cause == 1) & (events.last_healthy == events.end),
            cohort.ids,
            f"The hazard of {name} takes the log of the time since onset, which is 0 at death",
            "Use a Piecewise or Splines baseline, or give an interval for their onset.",
        )
    else:
        refuse(
            (events.entry < 0) | (events.left <= 0),
            cohort.ids,
            f"The hazard of {name} is on a log scale, but there is a time of 0 or less",
            "Use a time scale that is positive, such as age.",
        )


def _check_support(
    name: str, support: tuple[float, float], episodes: Episodes, cohort: Cohort, semi_markov: bool
) -> None:
    events, (low, high) = events_of(cohort), support
    if semi_markov:
        outside = (low > 0) | (events.end - events.last_healthy > high)
    else:
        delayed = getattr(cohort.columns.outcome, "entry", None) not in (None, 0)
        first = events.entry if delayed and name != DEATH_AFTER_ONSET else events.last_healthy
        outside = (first < low) | (events.end > high)
    problem = f"The knots of {name} run from {low:g} to {high:g}, and some times are outside them"
    refuse(outside, cohort.ids, problem, "They must cover {:g} to {:g}.".format(*episodes.span))
