"""Rank-normalised split R-hat and effective sample sizes (Vehtari and others, 2021).

The estimators are NumPyro's, since sampling must work without ArviZ. They are given normal scores.
"""

import numpy as np

TAILS = (0.05, 0.95)  # the quantiles whose precision the tail ESS measures
BLOM_OFFSET = 3 / 8


@np.errstate(invalid="ignore", divide="ignore")  # draws that never vary get NaN
def diagnostics(draws: np.ndarray) -> dict[str, np.ndarray]:
    """The columns ``r_hat``, ``ess_bulk`` and ``ess_tail``, from ``[chain, draw, parameter]``."""
    from numpyro.diagnostics import gelman_rubin

    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, half : 2 * half]])
    bulk = _normal_scores(halves)
    folded = _normal_scores(abs(halves - np.median(halves, axis=(0, 1))))
    quantiles = np.quantile(halves, TAILS, axis=(0, 1))
    tail_sizes = [_effective_size(halves <= quantile) for quantile in quantiles]
    return {
        "r_hat": np.maximum(gelman_rubin(bulk), gelman_rubin(folded)),
        "ess_bulk": _effective_size(bulk),
        "ess_tail": np.min(tail_sizes, axis=0),
    }


def _effective_size(draws: np.ndarray) -> np.ndarray:
    """NumPyro's estimate is huge or negative for antithetic chains, so it gets the paper's cap."""
    from numpyro.diagnostics import effective_sample_size

    count = draws.shape[0] * draws.shape[1]
    cap = count * np.log10(count)
    size = effective_sample_size(draws.astype(float))
    return np.where(size <= 0, cap, size.clip(max=cap))


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri
    from scipy.stats import rankdata

    ranks = rankdata(draws.reshape(-1, draws.shape[-1]), axis=0)
    shares = (ranks - BLOM_OFFSET) / (len(ranks) + 1 - 2 * BLOM_OFFSET)
    return ndtri(shares).reshape(draws.shape)
