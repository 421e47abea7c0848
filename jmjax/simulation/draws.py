"""Components, event times and scores, drawn from either model through the mixture contract."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.data.formulas import Source
from jmjax.data.outcomes import DEATH_AFTER_ONSET
from jmjax.errors import ModelError
from jmjax.kernels import coefficients_at
from jmjax.models import events, paths
from jmjax.models.measurement import variances
from jmjax.models.mixture import Mixture
from jmjax.numerics.blocks import Tree
from jmjax.numerics.compiling import compiled
from jmjax.numerics.gaussian import factor_matrix
from jmjax.numerics.roots import bisect

CHUNK = 1024
MOST_REDRAWS = 3000


class Latent(NamedTuple):
    """What is drawn first for each subject."""

    component: np.ndarray
    normal: np.ndarray  # sets the change point, if there is one
    at: np.ndarray
    healthy_at_entry: np.ndarray


def draw_latent(
    mixture: Mixture,
    theta: np.ndarray,
    covariates: Tree,
    entry: np.ndarray,
    redraw: bool,
    random: np.random.Generator,
) -> Latent:
    """Components of those healthy at entry. With `redraw`, draws go on until everyone is."""
    count = len(entry)
    block = dict(covariates)
    if mixture.exits:
        block["entry"] = mixture.path_arrays(paths.at(mixture.entry_times(entry)))
    drawn = Latent(np.zeros(count, int), np.zeros(count), np.zeros(count), np.zeros(count, bool))
    waiting = np.arange(count)
    for _ in range(MOST_REDRAWS if redraw else 1):
        drawn.normal[waiting] = random.normal(size=len(waiting))
        own = take(block, waiting) | {"normal": drawn.normal[waiting][None, None]}
        chances, at = _in_chunks(functools.partial(_entering, mixture, theta), own)
        passed = (chances.cumsum(0) < random.random(len(waiting))).sum(0)
        drawn.component[waiting] = passed.clip(max=len(chances) - 1)
        drawn.at[waiting] = at[drawn.component[waiting], np.arange(len(waiting))]
        drawn.healthy_at_entry[waiting] = passed < len(chances)
        waiting = waiting[passed == len(chances)]
        if not len(waiting) or not redraw:
            return drawn
    raise ModelError(
        f"Under these parameters almost nobody is healthy at an entry of {entry[waiting[0]]:g}."
    )


def draw_times(
    mixture: Mixture,
    theta: np.ndarray,
    block: Tree,
    name: str,
    start: np.ndarray,
    end: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """When one transition happens, for those at risk from `start`; infinity if not by `end`."""
    clock = mixture.clocks()[name]
    origin = start if name == DEATH_AFTER_ONSET and mixture.semi_markov else 0.0

    def cumulative(times: np.ndarray) -> np.ndarray:
        own = block | {"times": clock((times - origin)[None, None])}
        return _in_chunks(functools.partial(_cumulative, mixture, theta, name), own)

    target = cumulative(start) + random.exponential(size=len(start))
    times = bisect(cumulative, target, start, end)
    return np.where(times < end, np.maximum(times, np.nextafter(start, np.inf)), np.inf)


def draw_scores(
    mixture: Mixture,
    theta: np.ndarray,
    block: Tree,
    visits: Source,
    owner: np.ndarray,
    time: np.ndarray,
    random: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Every marker's score at every visit."""
    measurement, params = mixture.measurement, mixture.space.values(theta)
    scores, effects = {}, None
    for k, (name, link) in enumerate(mixture.model.links.items()):
        marker = np.full(len(time), k)
        arrays = mixture.visit_arrays(visits, time, marker) | measurement.visit_arrays(marker, None)
        own = take(block, owner) | jax.tree.map(lambda x: x[..., None, None, :] * 1.0, arrays)
        mean, loadings = _in_chunks(functools.partial(_trajectory, mixture, theta), own)
        if effects is None:
            effects = random.normal(size=(len(loadings), block["component"].shape[-1]))[:, owner]
        latent = (
            mean + (loadings * effects).sum(0) + params["noise"][k] * random.normal(size=len(time))
        )
        scores[name] = link.inverse(
            measurement.constants[name], measurement.values(params, name), latent
        )
    return scores


def take(block: Tree, rows: np.ndarray) -> Tree:
    """Some subjects' arrays."""
    return jax.tree.map(lambda x: x[..., rows], block)


def _in_chunks(function: Callable[[Tree], Any], block: Tree) -> Any:
    """Apply a compiled function to any number of subjects, in pieces of one shape."""
    count = jax.tree.leaves(block)[0].shape[-1]
    places = np.arange(count + -count % CHUNK).clip(max=count - 1).reshape(-1, CHUNK)
    pieces = jax.device_get([function(take(block, rows)) for rows in places])
    return jax.tree.map(lambda *parts: np.concatenate(parts, -1)[..., :count], *pieces)


def _own(values: jax.Array, block: Tree) -> jax.Array:
    """From ``[..., 1, component, subject]``, each subject's own component."""
    index = jnp.minimum(block["component"], values.shape[-2] - 1)
    return jnp.where(jnp.arange(values.shape[-2])[:, None] == index, values, 0).sum((-3, -2))


@compiled
def _entering(mixture: Mixture, theta: jax.Array, block: Tree) -> tuple[jax.Array, jax.Array]:
    c = coefficients_at(mixture, theta)
    log_chance, at = mixture.draw(c, block, block["normal"])
    if "entry" in block:
        log_chance += events.log_probability(mixture.intensities(c, block, at), block["entry"])
    chances = jnp.exp(log_chance)[0]
    return chances, jnp.broadcast_to(jnp.nan if at is None else at[0], chances.shape)


@functools.partial(compiled, static=(2,))
def _cumulative(mixture: Mixture, theta: jax.Array, name: str, block: Tree) -> jax.Array:
    c = coefficients_at(mixture, theta)
    intensity = mixture.intensities(c, block, mixture.draw(c, block, block["normal"]).at)[name]
    return _own(intensity.cumulative(block["times"]), block)


@compiled
def _trajectory(mixture: Mixture, theta: jax.Array, block: Tree) -> tuple[jax.Array, jax.Array]:
    c = coefficients_at(mixture, theta)
    mean, design = mixture.trajectory(c, block, mixture.draw(c, block, block["normal"]).at)
    loadings = (design[:, None] * factor_matrix(variances(c))[:, :, None]).sum(0)
    return _own(mean, block), _own(loadings, block)
