"""Expected scores on the raw scale: over the noise, the random effects and the components."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

from jmjax.data.formulas import Source
from jmjax.models import events
from jmjax.models.measurement import variances
from jmjax.models.mixture import Components, Mixture
from jmjax.numerics import gaussian
from jmjax.numerics.blocks import Table, Tabulated, Tree
from jmjax.numerics.quadrature import legendre
from jmjax.numerics.small import matmul, transpose
from jmjax.numerics.taylor import COMPONENT, linear
from jmjax.parameters import Arrays
from jmjax.predictions.inputs import as_rows
from jmjax.predictions.intervals import Quantity
from jmjax.predictions.probabilities import weighted_components

SCORE_NODES = 96


def target_arrays(mixture: Mixture, source: Source, time: np.ndarray, marker: np.ndarray) -> Tree:
    """The designs of one visit to predict for each row."""
    arrays = mixture.visit_arrays(source, time, marker)
    return jax.tree.map(as_rows, arrays | mixture.measurement.visit_arrays(marker, None))


def link_design(mixture: Mixture, name: str, scores: np.ndarray) -> Tree:
    """A link's design at scores that all rows share, along the inner axis."""

    def shared(leaf: Any) -> Any:
        if isinstance(leaf, Tabulated):
            return Table(leaf.values, np.arange(len(scores))[:, None, None])
        return leaf[..., None, None]

    return jax.tree.map(
        shared, mixture.model.links[name].design(mixture.measurement.constants[name], scores)
    )


def score_bounds(mixture: Mixture) -> np.ndarray:
    """Each marker's lowest and highest score, ``[2, marker]``."""
    constants = mixture.measurement.constants
    return np.transpose(
        [link.bounds(constants[name]) for name, link in mixture.model.links.items()]
    )


def score_grids(mixture: Mixture) -> Tree:
    """For each marker, a rule over its range; or two points, if its link is a straight line."""
    grids = {}
    for name, (low, high) in zip(mixture.model.links, score_bounds(mixture).T, strict=True):
        if np.isfinite(low):
            nodes, weights = legendre(SCORE_NODES)
            scores = low + (high - low) * nodes
            own = {"low": low, "weights": (high - low) * weights}
        else:
            constants = mixture.measurement.constants[name]
            scores = constants["centre"] + constants["spread"] * np.arange(2.0)
            own = {"scores": scores}
        grids[name] = own | {"design": link_design(mixture, name, scores)}
    return {"grids": grids}


def conditioned(mixture: Mixture, c: Arrays, block: Tree, at: Any) -> gaussian.Conditioned:
    """The random effects given the scores and the component."""
    mean, random = mixture.trajectory(c, block, at)
    transformed, _ = mixture.measurement.transform(c, block)
    return gaussian.condition(transformed - mean, random, block["markers"], variances(c))


def _each_component(mixture: Mixture, c: Arrays, block: Tree, target: Tree, at: Any) -> Any:
    """``E[Y | component]`` at the target's visits, given any scores in the block."""
    mean, random = mixture.trajectory(c, target, at)
    if "links" in block:
        known = conditioned(mixture, c, block, at)
        mean, spread = mean + (random * known.effects[:, None]).sum(0), known.spread
    else:
        factor = gaussian.factor_matrix(variances(c))
        spread = matmul(factor, transpose(factor))
    variance = (random[:, None] * spread[:, :, None] * random[None]).sum((0, 1))
    sd = jnp.sqrt(variance + linear(c["noise"], target["markers"]) + 1e-300)

    total = 0.0
    for own, name in zip(target["markers"], mixture.model.links, strict=True):
        grid = block["grids"][name]
        psi = mixture.measurement.psi(c, name, grid["design"])[0]
        if "weights" in grid:  # E[Y] = low + integral of P(Y > y), which needs no inverse link
            score = grid["low"] + jnp.tensordot(
                grid["weights"], ndtr((mean - psi[:, None]) / sd), 1
            )
        else:
            first, second = grid["scores"]
            score = first + (second - first) * (mean - psi[0]) / (psi[1] - psi[0])
        total += own * score
    return total


def shares(log_weight: Any) -> Any:
    """The components' probabilities."""
    return jax.nn.softmax(log_weight, COMPONENT)


def _averaged(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    """Over the components, given any scores and events in the block."""
    if "at" in block:
        log_weight, at = mixture.at_changepoint(block["at"])  # type: ignore[attr-defined]
    else:
        log_weight, at = weighted_components(mixture, c, block)
    if "events" in block:
        log_weight += events.log_probability(mixture.intensities(c, block, at), block["events"])
    each = _each_component(mixture, c, block, block.get("target", block), at)
    return (shares(log_weight) * each).sum(COMPONENT)


def _class_probabilities(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    return shares(mixture.given_data(c, block).log_weight)


def _each_class(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    return _each_component(mixture, c, block, block["target"], mixture.components(c, block).at)


def _given_onset_exactly(mixture: Any, c: Arrays, block: Tree) -> Any:
    """The paper's closed form, from the truncated moments of tau, log-normal given onset."""
    mean_tau = linear(c["changepoint"], block["changepoint"])
    variance_tau = jnp.exp(2 * c["changepoint/log_sd"])
    gain = c["eta"] * variance_tau * jnp.exp(-2 * c["onset/marginal_log_sd"])
    surprise = jnp.log(block["onset_time"]) - linear(c["onset/marginal"], block["onset/marginal"])
    mean = mean_tau + gain * surprise
    variance, time = variance_tau * (1 - gain * c["eta"]), block["time"]

    def moment(power: int) -> Any:  # E[tau^power; tau < t]
        below = ndtr((jnp.log(time.clip(1e-300)) - mean - power * variance) / jnp.sqrt(variance))
        return jnp.exp(power * mean + power**2 * variance / 2) * below

    after = [
        sum(math.comb(k, j) * time ** (k - j) * (-1) ** j * moment(j) for j in range(k + 1))
        for k in mixture.model.powers
    ]
    return mixture.polynomial(c, block["target"], after)[0]


def _residuals(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    """On the link's scale, in error standard deviations: with and without the random effects."""
    components: Components = mixture.given_data(c, block)
    known = conditioned(mixture, c, block, components.at)
    marginal = (
        mixture.measurement.transform(c, block)[0] - mixture.trajectory(c, block, components.at)[0]
    )
    both = jnp.stack([known.errors, marginal]) * jnp.sqrt(known.precision)
    return (both * shares(components.log_weight)).sum(1 + COMPONENT)


def _link(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    ((name, design),) = block["designs"].items()
    shift, unit = c["convention"]
    return (mixture.measurement.psi(c, name, design)[0] - shift) / unit + 0 * block["one"]


AVERAGED = Quantity(_averaged)
CLASS_PROBABILITIES = Quantity(_class_probabilities)
EACH_CLASS = Quantity(_each_class)
GIVEN_ONSET_EXACTLY = Quantity(_given_onset_exactly)
RESIDUALS = Quantity(_residuals)
LINK = Quantity(_link)
