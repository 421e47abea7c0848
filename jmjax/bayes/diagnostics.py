"""Rank-normalised split R-hat and effective sample sizes (Vehtari and others, 2021)."""

import numpy as np


def diagnostics(draws: np.ndarray) -> dict[str, np.ndarray]:
    """``r_hat``, ``ess_bulk`` and ``ess_tail`` of ``[chain, draw, parameter]``."""
    from numpyro.diagnostics import effective_sample_size, gelman_rubin

    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, half : 2 * half]])
    bulk, folded = _normal_scores(split), _normal_scores(abs(split - np.median(split, (0, 1))))
    with np.errstate(invalid="ignore", divide="ignore"):
        tails = [
            effective_sample_size(1.0 * (split <= x))
            for x in np.quantile(split, [0.05, 0.95], (0, 1))
        ]
        most = split[..., 0].size * np.log10(split[..., 0].size)
        sizes = [
            np.where(x > 0, x, most).clip(max=most) + 0 * x
            for x in (effective_sample_size(bulk), *tails)
        ]
        return {
            "r_hat": np.maximum(gelman_rubin(bulk), gelman_rubin(folded)),
            "ess_bulk": sizes[0],
            "ess_tail": np.minimum(*sizes[1:]),
        }


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri
    from scipy.stats import rankdata

    flat = draws.reshape(-1, draws.shape[-1])
    return ndtri((rankdata(flat, axis=0) - 0.375) / (len(flat) + 0.25)).reshape(draws.shape)
