"""Baselines of any smooth shape, times a rate."""

import functools
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.data.outcomes import Episodes
from jmjax.errors import ModelError
from jmjax.hazards.base import BaselineFacts, Declared, Hazard, Rates
from jmjax.numerics import quadrature
from jmjax.numerics.arrays import Numbers
from jmjax.numerics.compiling import numerical
from jmjax.parameters import Constraint, Parameter, Segment, constrained, declared, unconstrained
from jmjax.parts import tried

Shapes = Mapping[str, Numbers]
NODES = 40  # for an integral that is not given in closed form
# A given integral must have the right slope closely, and the right value to within the error of
# the quadrature on a curve with a kink.
CLOSELY = 1e-6
ROUGHLY = 0.05
TRIAL_STEP = 0.3  # in units of theta
CROWDING = 4  # nodes go as this power, since a hazard may be infinite at time 0


class CurveCoefficients(NamedTuple):
    """The log of the rate, and the shapes by name."""

    log_rate: Array
    shapes: dict[str, Array]


@dataclass(frozen=True)
class Parametric(Hazard):
    """The baseline is ``rate * exp(log_curve(t))``, for a curve that a subclass gives.

    A subclass writes `log_curve` in `jax.numpy`, and declares its parameters in `shapes`. It may
    give its `integral`. The rate is supplied. See `Hazard` for the arguments.
    """

    @abstractmethod
    def log_curve(self, shapes: Shapes, time: Array) -> Array:
        """The log of the baseline at one time, but for a constant.

        Parameters
        ----------
        shapes
            The value of each parameter that `shapes` declares, by name.
        time
            One number, above 0.

        Returns
        -------
        jax.Array
            One number.
        """

    def integral(self, shapes: Shapes, time: Array) -> Array:
        """The integral of ``exp(log_curve)`` from 0 to a time; by default, by quadrature.

        Parameters
        ----------
        shapes, time
            As in `log_curve`.

        Returns
        -------
        jax.Array
            One number.
        """
        nodes, weights = quadrature.legendre(NODES)
        log_heights = jax.vmap(self.log_curve, (None, 0))(shapes, time * nodes**CROWDING)
        return time * jnp.exp(log_heights) @ (weights * CROWDING * nodes ** (CROWDING - 1))

    def shapes(self, facts: BaselineFacts) -> list[Parameter]:
        """The curve's parameters.

        Parameters
        ----------
        facts
            The event times' mean, ``facts["centre"]``, and standard deviation, ``"spread"``.

        Returns
        -------
        list of Parameter
        """
        return []

    # Inside, the working values are the log hazard at the mean event time, which is nearly
    # uncorrelated with the shapes, and then each shape on the real line.

    @numerical
    def learn(self, episodes: Episodes) -> BaselineFacts:
        times = episodes.stop[episodes.happened]
        spread = times.std() or times.mean()
        facts: BaselineFacts = {"centre": np.asarray(times.mean()), "spread": np.asarray(spread)}
        shapes = self.shapes(facts)
        names = [shape.name for shape in shapes]
        if len({*names, "rate"}) <= len(names):
            raise ModelError(f"{self} needs distinct shapes, apart from the rate: {names}.")
        starts = {shape.name: np.asarray(shape.start, float) for shape in shapes}
        facts["declared"] = Declared(tuple((shape.name, shape.constraint) for shape in shapes))
        self._check_integral(facts, self.features(facts, np.quantile(times, [0.1, 0.5, 1])))

        ends = self.features(facts, np.stack([episodes.start, episodes.stop]))
        integral = jnp.vectorize(functools.partial(self.integral, starts))
        before, after = tried(self, lambda: integral(ends))
        rate = len(times) / (after - before).sum()
        level = np.log(rate) + float(self.log_curve(starts, jnp.asarray(facts["centre"])))
        if not np.isfinite(level):
            raise ModelError(f"{self} is not finite where its shapes start, at {starts}.")
        facts["rough"] = np.array([level])
        return facts

    def _check_integral(self, facts: BaselineFacts, times: np.ndarray) -> None:
        """A slip in `integral` would give a wrong fit that looks right."""
        if type(self).integral is Parametric.integral:
            return
        # A slip may vanish at the start, as a missing factor does where a shape is 1.
        segments = [declared(shape.name, shape) for shape in self.shapes(facts)]
        steps = TRIAL_STEP * np.sin(np.arange(len(times) * len(segments)) + 1.0)
        shapes = {
            x.name: constrained(x.constraint, x.offset + x.matrix.item() * own)
            for x, own in zip(segments, steps.reshape(-1, len(times)), strict=True)
        }

        def ratios(own: Shapes, time: Array) -> tuple[Array, Array]:
            given, slope = jax.value_and_grad(self.integral, argnums=1)(own, time)
            by_quadrature = Parametric.integral(self, own, time)
            return given / by_quadrature, slope / jnp.exp(self.log_curve(own, time))

        of_value, of_slope = tried(self, lambda: jax.vmap(ratios)(shapes, jnp.asarray(times)))
        is_wrong = (abs(of_value - 1) > ROUGHLY) | (abs(of_slope - 1) > CLOSELY)
        if is_wrong.any():
            first = is_wrong.argmax()
            raise ModelError(
                f"{type(self).__name__}.integral is not the integral of exp(log_curve) from 0. At "
                f"{times[first]:g}, it is {of_value[first]:.6g} times that, and its slope is "
                f"{of_slope[first]:.6g} times the curve."
            )

    def features(self, facts: BaselineFacts, times: np.ndarray) -> np.ndarray:
        return np.maximum(times, 1e-100)  # so that a power of time has finite derivatives

    def baseline(self, coefficients: CurveCoefficients, time: Array) -> Rates:
        # Under jit, each of the user's functions is one step for the engine, whatever it holds.
        integral = jax.jit(self.integral)(coefficients.shapes, time)
        log_curve = jax.jit(self.log_curve)(coefficients.shapes, time)
        return Rates(jnp.exp(coefficients.log_rate) * integral, coefficients.log_rate + log_curve)

    def segment(self, facts: BaselineFacts) -> Segment:
        shapes = [declared(shape.name, shape) for shape in self.shapes(facts)]
        steps = [1.0, *(shape.matrix.item() for shape in shapes)]
        starts = np.r_[facts["rough"], [shape.offset for shape in shapes]]
        return Segment("baseline", np.diag(steps), starts)

    def coefficients(self, facts: BaselineFacts, working: Array) -> CurveCoefficients:
        declarations = enumerate(facts["declared"].constraints, start=1)
        shapes = {name: constrained(kind, working[row]) for row, (name, kind) in declarations}
        log_rate = working[0] - self._at_centre(facts, shapes, n_classes=working.shape[1])
        return CurveCoefficients(log_rate, shapes)

    def labels(self, facts: BaselineFacts) -> dict[str, Constraint]:
        return {"rate": "positive", **{x.name: x.constraint for x in self.shapes(facts)}}

    def natural(self, facts: BaselineFacts, working: Array, log_factor: Array) -> Array:
        log_rate, shapes = self.coefficients(facts, working)
        return jnp.stack([jnp.exp(log_rate + log_factor), *shapes.values()])

    def working(self, facts: BaselineFacts, natural: np.ndarray, log_factor: Numbers) -> np.ndarray:
        declarations = list(zip(self.shapes(facts), natural[1:], strict=True))
        shapes = {shape.name: values for shape, values in declarations}
        at_centre = self._at_centre(facts, shapes, n_classes=natural.shape[1])
        level = np.log(natural[0]) + log_factor + at_centre
        return np.stack([level, *(unconstrained(x.constraint, y) for x, y in declarations)])

    def _at_centre(self, facts: BaselineFacts, shapes: Shapes, n_classes: int) -> Array:
        """Each class's log curve at the mean event time."""
        return jax.vmap(self.log_curve)(shapes, jnp.full(n_classes, facts["centre"]))
