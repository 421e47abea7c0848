"""A link and a baseline as a user writes them. docs/extending.md shows the same two."""

import jax.numpy as jnp

import jmjax as jm


class Asinh(jm.links.Parametric):
    """Straight for scores within about `width` of 0, and logarithmic beyond."""

    def shapes(self, facts):
        return [jm.Parameter("width", start=facts["spread"], positive=True)]

    def curve(self, shapes, score):
        return jnp.arcsinh(score / shapes["width"])


class Gompertz(jm.hazards.Parametric):
    """A hazard that grows by the same factor in each unit of time."""

    def shapes(self, facts):
        return [jm.Parameter("slope", start=1 / facts["centre"], size=1 / facts["spread"])]

    def log_curve(self, shapes, time):
        return shapes["slope"] * time

    def integral(self, shapes, time):
        return jnp.expm1(shapes["slope"] * time) / shapes["slope"]
