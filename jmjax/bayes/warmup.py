"""Tuning the chains' step sizes and metrics, from the Hessian that they start with.

The metric is ours, since NumPyro's forgets that Hessian at its first window of draws.
docs/bayes.md measures both.
"""

import numpy as np

from jmjax.bayes.chains import Chain, Tick, advance
from jmjax.bayes.target import Target

STAGE_SHARES = (0.15, 0.25, 0.4, 0.2)  # the metric is updated between these stages
OLD_METRIC_WORTH = 2  # in draws for each parameter


def stage_lengths(warmup: int) -> list[int]:
    """The draws in each stage of a warm-up of about this length."""
    return [round(share * warmup) for share in STAGE_SHARES]


def warmed_up(
    target: Target,
    chains: list[Chain],
    *,
    start_modes: np.ndarray,
    warmup: int,
    target_accept: float,
    tick: Tick,
) -> list[Chain]:
    """The chains, ready for the draws that are kept."""
    for number, count in enumerate(stage_lengths(warmup), 1):
        stage = advance(target, chains, count, tick, tune_to=target_accept)
        chains = stage.chains
        if number < len(STAGE_SHARES):
            chains = with_blended_metrics(chains, stage.positions, start_modes)
    return chains


def with_blended_metrics(
    chains: list[Chain], positions: np.ndarray, start_modes: np.ndarray
) -> list[Chain]:
    """Blend each metric with the covariance within the chains that started at the same mode."""
    n_parameters = positions.shape[2]
    centred = positions - positions.mean(axis=1, keepdims=True)
    old_weight = OLD_METRIC_WORTH * n_parameters
    updated = []
    for chain, mode in zip(chains, start_modes, strict=True):
        pooled = centred[start_modes == mode].reshape(-1, n_parameters)
        metric = (pooled.T @ pooled + old_weight * chain.metric) / (len(pooled) + old_weight)
        updated.append(chain._replace(metric=metric))
    return updated
