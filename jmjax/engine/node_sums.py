"""The probability of a subject's intervals, summed over the nodes of their random effects.

The `operands` are those of `node_loops`, one kind after another along the inner axis. The nodes
stand still, so the Hessian is ``E[H] + Cov[g]`` over them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias, cast

import jax
import jax.numpy as jnp
from jax import Array

from jmjax.engine import node_loops, taylor
from jmjax.engine.node_loops import Axes, Cases
from jmjax.engine.placement import Placement
from jmjax.engine.small import diagonal, places_of_pairs, stored
from jmjax.engine.taylor import Piece, Taylor, value_of
from jmjax.numerics.arrays import Numbers


@jax.tree_util.register_static
@dataclass(frozen=True)
class FixedLevel:
    """A level of `cubature.normal_rule` that is part of the compiled code."""

    level: int


# As a number, one compiled loop serves every level, but JAX cannot differentiate it in reverse.
Level: TypeAlias = FixedLevel | Numbers


def log_probability(operands: Array, placement: Placement, level: Level) -> Array:
    """``log P(intervals | exact scores, state)``: ``[1, component, subject]``."""
    batch = value_of(operands).shape[1:]
    cases = _cases(value_of(operands), placement)
    number = level.level if isinstance(level, FixedLevel) else level
    if not isinstance(operands, Taylor):
        if isinstance(level, FixedLevel):
            log_total, _ = node_loops.all_at_once(cases, level.level)
        else:
            log_total, _ = node_loops.in_turn(cases, None, number)
        return log_total.reshape(1, *batch)

    positions, slopes = taylor.stack(operands.slopes, operands.value.shape)
    _, n_groups, n_kinds, n_scores = cases.operands.shape
    by_case = slopes.reshape(len(slopes), n_kinds, n_groups, n_scores, -1)
    log_total, means = node_loops.in_turn(cases, by_case, number)
    _, first, second, squares = cast(tuple[Array, ...], means)
    partials = stored(_by_subject(first, batch).swapaxes(0, 1).reshape(operands.value.shape))
    mean_slopes = taylor.weighted_slopes(operands, partials, taylor.INNER)

    def curvature(weights: Array) -> Iterable[Piece]:
        width = len(positions[0])
        pairs = stored(_by_subject(second, batch).swapaxes(0, 1))[places_of_pairs(n_kinds)]
        by_kind = slopes.reshape(len(slopes), 1, n_kinds, -1, *batch)
        curved = stored((by_kind * stored(pairs * weights)).sum(2)).reshape(slopes.shape)
        yield Piece(positions, positions, taylor.products(curved, slopes, width))

        by_component = (weights.swapaxes(0, 1) @ squares.reshape(*batch, -1))[:, 0]
        summed = taylor.sum_to(by_component, (width, len(slopes) ** 2))
        yield Piece(positions, positions, summed.reshape(width, len(slopes), -1))
        yield from taylor.gram(mean_slopes, mean_slopes, -weights)

    value = log_total.reshape(1, *batch)
    return cast(Array, Taylor(value, mean_slopes, [(operands, partials)], curvature))


def shares(operands: Array, placement: Placement, level: FixedLevel) -> Array:
    """Each node's share of that probability: ``[group, node, component, subject]``."""
    _, own = node_loops.all_at_once(_cases(operands, placement), level.level)
    return _by_subject(own, operands.shape[1:])


def _cases(operands: Array, placement: Placement) -> Cases:
    n_shared, n_own = placement.n_shared, len(placement.centre) - placement.n_shared
    by_kind = operands.reshape(2 + n_shared + (n_own > 0), max(n_own, 1), -1, *operands.shape[1:])
    centre, scale = _by_case(placement.centre), _by_case(diagonal(placement.frame))
    return Cases(
        operands=_by_case(by_kind.swapaxes(0, 1)),
        shared=Axes(centre[:, :n_shared], scale[:, :n_shared]),
        own=Axes(centre[:, n_shared:], scale[:, n_shared:]) if n_own else None,
        regression=_by_case(placement.frame[n_shared:, :n_shared]) if n_own else None,
    )


def _by_case(array: Array) -> Array:
    return stored(jnp.moveaxis(array.reshape(*array.shape[:-2], -1), -1, 0))


def _by_subject(array: Array, batch: tuple[int, ...]) -> Array:
    return jnp.moveaxis(array, 0, -1).reshape(*array.shape[1:], *batch)
