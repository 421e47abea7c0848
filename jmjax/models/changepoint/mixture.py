"""The change point model on a cohort: its designs, its parameters and where they start."""

from collections.abc import Iterator, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.data.formulas import Design, Source, check_independent, with_intercept
from jmjax.data.outcomes import ONSET
from jmjax.errors import ModelError
from jmjax.hazards.weibull import Weibull, log_time
from jmjax.models.changepoint.likelihood import Equations
from jmjax.models.description import match_transitions
from jmjax.models.events import Clock
from jmjax.models.measurement import (
    Measurement,
    random_block,
    random_coefficients,
    random_factor,
    random_group,
)
from jmjax.models.mixture import Climb, Effort
from jmjax.models.transitions import Transition, check_log_scale, episodes_of
from jmjax.numerics.blocks import Tree
from jmjax.parameters import Arrays, Block, Group, each_free, whitening

ETA = 0.6  # where the dependence of onset on the change point starts


class ChangePoint(Equations):
    """See `Mixture`."""

    slots = 512

    @classmethod
    def learn(cls, model: Any, cohort: Cohort) -> "ChangePoint":
        """Freeze the formulas on a cohort, and take the parameters' scales from it."""
        outcome = cohort.columns.outcome
        if outcome is None or ONSET not in outcome.transitions:
            raise ModelError("A change point model needs an outcome with a cause called 'onset'.")
        match_transitions([ONSET, *model.hazards], outcome.transitions)
        check_log_scale(cohort, ONSET)
        scores = cohort.scores([model.marker])
        links = Measurement.learn(model.links, scores, cohort.ids)

        visits, subjects = cohort.visit_source(scores.visit), cohort.subject_source
        formulas = {f"trajectory{k}": (x, visits) for k, x in model.trajectory.items()}
        formulas |= {x: (getattr(model, x), subjects) for x in _subject_parts(model)}
        designs, matrices, whiten = {}, {}, {}
        for key, (formula, source) in formulas.items():
            designs[key], matrices[key] = Design.learn(with_intercept(formula), source)
            whiten[key] = whitening(check_independent(matrices[key], designs[key].names, key))

        slope = (scores.time - model.origin) / model.unit
        line = np.vstack([matrices["trajectory0"], matrices["trajectory1"] * slope])
        names = [
            *designs["trajectory0"].names,
            *(f"{x}:time" for x in designs["trajectory1"].names),
        ]
        whiten["line"] = whitening(check_independent(line, names, "the trajectory"))
        span = scores.time.std()
        sizes = np.array([1, np.sqrt(np.mean(slope**2)), *(span**x for x in model.powers)])
        whiten["random"] = np.diag(1 / sizes[list(model.random)])
        if model.random[:2] == (0, 1):
            both = np.vstack([np.ones_like(slope), slope])
            whiten["random"][:2, :2] = whitening(both @ both.T / len(slope))

        rough = Weibull().learn(episodes_of(cohort, ONSET))
        shape = np.exp(rough["rough"][0])
        median, sd = rough["centre"] + (np.log(np.log(2)) - rough["rough"][1]) / shape, 1.1 / shape
        hazards = {}
        typical = np.array([[median - sd, median + sd, 0], [0, 0, 1]])
        for name, hazard in model.hazards.items():
            latent = (typical if model.cure else typical[:1, :2]) if hazard.changepoint else None
            hazards[name], own = Transition.learn(name, hazard, cohort, latent)
            designs |= own
        constants = {
            "links": links,
            "hazards": hazards,
            "whiten": whiten,
            "span": np.asarray(span),
            "log_onset": np.array([median, sd]),
        }
        return cls.from_cohort(model, cohort, designs, constants)

    @property
    def transitions(self) -> dict[str, Transition]:
        latent = ("log_changepoint", "cured")[: 2 if self.model.cure else 1]
        return {
            name: Transition(name, x, 1, self.constants["hazards"][name], latent * x.changepoint)
            for name, x in self.model.hazards.items()
        }

    @property
    def refinable(self) -> bool:
        return self.model.quadrature == "auto"

    @property
    def effort(self) -> Effort:
        return Effort(most=16, unseen=0.05, refinement=-1.4 if self.refinable else None)

    def why_scores_cannot_count(self, fixed: Mapping[str, float]) -> str | None:
        effects = [f"{name}.log_changepoint" for name in self.exits]
        linked = [x for x in effects if x in self.naming.names and fixed.get(x) != 0]
        if linked or self.model.cure:
            return None
        return "the change point's effect on them is fixed at 0"

    @property
    def _after(self) -> list[str]:
        return [f"trajectory{k}" for k in self.model.trajectory if k > 1]

    def blocks(self) -> list[Block]:
        whiten, measurement = self.constants["whiten"], self.measurement
        (median, sd), spread = self.constants["log_onset"], measurement.spread

        def effects(key: str, size: float, intercept: float) -> Block:
            return Block(key, size * whiten[key], intercept * np.eye(len(whiten[key]))[0])

        sizes = [spread / self.constants["span"] ** power for power in self.model.powers]
        after = [
            effects(x, size, -size * (x == "trajectory2") / 4)
            for x, size in zip(self._after, sizes, strict=True)
        ]
        # The last row is eta, which turns about the typical change point.
        centre, onset = median - sd, effects("onset", sd, median - ETA * (median - sd))
        matrix = np.pad(onset.matrix, (0, 1))
        matrix[0, -1], matrix[-1, -1] = -0.5 * centre, 0.5
        return [
            effects("line", spread, measurement.centre),
            *after,
            random_block(whiten["random"], spread),
            *measurement.blocks(),
            effects("changepoint", sd, centre),
            each_free("changepoint/sd", [1.2 * sd], "positive"),
            Block("onset", matrix, np.r_[onset.offset, ETA]),
            each_free("onset/sd", [0.7 * sd], "positive"),
            *([effects("cure", 1.0, -1.5)] if self.model.cure else []),
            *(block for x in self.transitions.values() for block in x.blocks(self.designs)),
        ]

    def groups(self) -> list[Group]:
        def labels(*keys: str) -> list[Any]:
            return [f"{key}.{term}" for key in keys for term in self.designs[key].names]

        rescaled, line = self.measurement.rescaled, labels("trajectory0", "trajectory1")
        return [
            Group("line", [None, *line[1:]] if rescaled else line),
            *(Group(key, labels(key)) for key in self._after),
            random_group(self.model.random),
            *self.measurement.groups(noise_is_unit=rescaled),
            Group("changepoint", labels("changepoint")),
            Group("changepoint/sd", ["changepoint.sd"], "positive"),
            Group("onset", [*labels("onset"), "onset.log_changepoint"]),
            Group("onset/sd", ["onset.sd"], "positive"),
            *([Group("cure", labels("cure"))] if self.model.cure else []),
            *(group for x in self.transitions.values() for group in x.groups(self.designs)),
        ]

    def coefficients(self, params: Arrays) -> Arrays:
        gamma, eta = params["onset"][:-1], params["onset"][-1:]
        sd_tau, sd_onset = params["changepoint/sd"], params["onset/sd"]
        vectors = {
            **{x: params[x] for x in ("line", *self._after, *_subject_parts(self.model))},
            "changepoint/log_sd": jnp.log(sd_tau),
            "onset": gamma,
            "eta": eta,
            "onset/log_sd": jnp.log(sd_onset),
            "onset/marginal": jnp.concatenate([gamma, eta * params["changepoint"]]),
            "onset/marginal_log_sd": 0.5 * jnp.log((eta * sd_tau) ** 2 + sd_onset**2),
        }
        c = {key: vector[:, None] for key, vector in vectors.items()}
        for transition in self.transitions.values():
            c |= transition.coefficients(params)
        random = random_coefficients(params["random"][:, :, None])
        return c | random | self.measurement.coefficients(params)

    def _moved(self, arrays: Arrays, shift: Any, unit: Any) -> Arrays:
        """The arrays that are the same on both scales, but for the latent process's."""
        same = ("changepoint/sd", "onset/sd", *_subject_parts(self.model))
        line = arrays["line"] - shift * np.eye(len(arrays["line"]))[0]
        scaled = {"line": line / unit, **{key: arrays[key] / unit for key in self._after}}
        return scaled | {key: arrays[key] for key in same}

    def convention(self, params: Arrays) -> tuple[Any, Any]:
        return params["line"][0] if self.measurement.rescaled else 0.0, 1.0

    @property
    def random_effects(self) -> list[str]:
        return [f"trajectory{k}" for k in self.model.random]

    def natural(self, params: Arrays) -> Arrays:
        shift, _ = self.convention(params)
        natural = self._moved(params, shift, 1.0) | self.measurement.natural(params, shift, 1.0)
        for transition in self.transitions.values():
            natural |= transition.natural(params)
        return natural | {"random": params["random"] @ params["random"].T}

    def working(self, natural: Arrays) -> Arrays:
        params, shift, unit = self.measurement.working(natural)
        for transition in self.transitions.values():
            params |= transition.working(natural)
        factor = random_factor(natural["random"] / unit**2, self.constants["whiten"]["random"])
        return params | self._moved(natural, shift, unit) | {"random": factor}

    def starts(self, random: np.random.Generator, climb: Climb) -> Iterator[np.ndarray]:
        """Modes differ mostly in who declines early and slowly, so the starts vary that."""
        yield np.zeros(self.space.size)
        sd, whiten = self.constants["log_onset"][1], self.constants["whiten"]["changepoint"]
        while True:
            params = self.space.values(0.1 * random.normal(size=self.space.size))
            shift = sd * whiten @ random.normal(size=len(whiten))
            params["changepoint"] += shift
            params["changepoint/sd"] *= np.exp(0.4 * random.normal())
            params["onset"][0] -= ETA * shift[0]
            yield self.space.coordinates(params)

    def subject_arrays(self, source: Source) -> Tree:
        arrays = {
            x: self.designs[x].matrix(source)[:, None, None] for x in _subject_parts(self.model)
        }
        arrays["onset/marginal"] = np.concatenate([arrays["onset"], arrays["changepoint"]])
        for transition in self.transitions.values():
            arrays |= transition.subject_arrays(self.designs, source)
        return arrays

    def visit_arrays(self, source: Source, time: np.ndarray, marker: np.ndarray) -> Tree:
        by_formula: dict[str, np.ndarray] = {}  # the coefficients often share one
        for k, formula in self.model.trajectory.items():
            if formula not in by_formula:
                by_formula[formula] = self.designs[f"trajectory{k}"].matrix(source)
        level, first, *after = (by_formula[x] for x in self.model.trajectory.values())
        slope = (time - self.model.origin) / self.model.unit
        line = {"time": time, "slope": slope, "line": np.vstack([level, first * slope])}
        return line | dict(zip(self._after, after, strict=True))

    def clocks(self) -> dict[str, Clock]:
        return {ONSET: lambda times: {"log": log_time(times)}, **super().clocks()}


def _subject_parts(model: Any) -> tuple[str, ...]:
    return ("changepoint", "onset", "cure") if model.cure else ("changepoint", "onset")
