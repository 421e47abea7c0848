"""The change point model fitted as the 2006 paper describes, compiled with numba.

A dense covariance matrix is factorised at each of 50 Gauss-Hermite nodes, derivatives are finite
differences, and Marquardt's method climbs. Nothing is slowed on purpose: the loops allocate
nothing, subjects without scores are in closed form, and the Hessian takes p (p + 1) / 2 values
beyond the gradient's 2 p.

The 22 parameters are beta (4), alpha (4), the Cholesky factor of G (6), sigma, the change point's
two coefficients and sd, the two of onset, eta, and onset's sd.
"""

import math

import numba
import numpy as np

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(50)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
# Steps in proportion to a parameter that is near 0 would drown in rounding.
TYPICAL = np.array([1, 1, 0.1, 0.01] * 2 + [1, 0.1, 0.1, 0.01, 0.01, 0.01] + [1] * 8) * 0.1
ROOT_TWO_PI = math.sqrt(2 * math.pi)


@numba.njit(fastmath=True, error_model="numpy")
def onset_term(time, event, mean, sd):
    z = (math.log(time) - mean) / sd
    if event:
        return math.exp(-0.5 * z * z) / (ROOT_TWO_PI * sd * time)
    return 0.5 * math.erfc(z / math.sqrt(2))


@numba.njit(fastmath=True, error_model="numpy")
def loglik(p, first, count, age, score, low, entry, end, event):
    most = count.max()
    loading, covariance, residual = np.empty((most, 3)), np.empty((most, most)), np.empty(most)
    sd_tau, eta, sd_onset = abs(p[17]), p[20], abs(p[21])
    marginal_sd = math.sqrt((eta * sd_tau) ** 2 + sd_onset**2)
    total = 0.0
    for i in range(len(first)):
        n, x = count[i], low[i]
        mean_tau, mean_onset = p[15] + p[16] * x, p[18] + p[19] * x
        marginal = mean_onset + eta * mean_tau
        total -= math.log(onset_term(entry[i], False, marginal, marginal_sd))
        if n == 0:
            total += math.log(onset_term(end[i], event[i], marginal, marginal_sd))
            continue
        integral = 0.0
        for node in range(len(NODES)):
            log_tau = mean_tau + sd_tau * NODES[node]
            tau = math.exp(log_tau)
            for j in range(n):
                t = age[first[i] + j]
                since = max(t - tau, 0.0)
                square, cube = since * since, since * since * since
                line = p[0] + p[4] * x + (p[1] + p[5] * x) * (t - 65) / 10
                bend = (p[2] + p[6] * x) * square + (p[3] + p[7] * x) * cube
                residual[j] = score[first[i] + j] - line - bend
                loading[j, 0] = p[8] + p[9] * square + p[11] * cube
                loading[j, 1] = p[10] * square + p[12] * cube
                loading[j, 2] = p[13] * cube
            root_determinant, squares = 1.0, 0.0
            for j in range(n):
                for k in range(j + 1):
                    value = p[14] * p[14] if j == k else 0.0
                    for m in range(3):
                        value += loading[j, m] * loading[k, m]
                    for m in range(k):
                        value -= covariance[j, m] * covariance[k, m]
                    covariance[j, k] = math.sqrt(value) if j == k else value / covariance[k, k]
                for k in range(j):
                    residual[j] -= covariance[j, k] * residual[k]
                residual[j] /= covariance[j, j]
                root_determinant *= covariance[j, j] * ROOT_TWO_PI
                squares += residual[j] * residual[j]
            onset = onset_term(end[i], event[i], mean_onset + eta * log_tau, sd_onset)
            integral += WEIGHTS[node] * math.exp(-0.5 * squares) / root_determinant * onset
        total += math.log(integral)
    return total


def finite_differences(function, p, value):
    steps = np.diag(1e-4 * np.maximum(TYPICAL, np.abs(p)))
    up, down = (np.array([function(p + sign * step) for step in steps]) for sign in (1, -1))
    hessian = np.empty((len(p), len(p)))
    for i in range(len(p)):
        for j in range(i + 1):
            change = function(p + steps[i] + steps[j]) - up[i] - up[j] + value
            hessian[i, j] = hessian[j, i] = change / (steps[i, i] * steps[j, j])
    return (up - down) / (2 * np.diag(steps)), hessian


def marquardt(function, p, threshold=1e-4, max_iterations=200):
    """Returns the estimates, the log-likelihood, the Hessian, the iterations and convergence."""
    value, damping, moved, gained = function(p), 0.01, np.inf, np.inf
    for iteration in range(max_iterations):
        gradient, hessian = finite_differences(function, p, value)
        if _is_positive(-hessian):
            distance = gradient @ np.linalg.solve(-hessian, gradient) / len(p)
            if max(moved, gained, distance) < threshold:
                return p, value, hessian, iteration, True
        while True:
            inflated = -hessian + damping * np.diag(np.abs(np.diag(hessian)))
            if _is_positive(inflated):
                step = np.linalg.solve(inflated, gradient)
                # Values are cheap beside derivatives, so search along the step.
                tried = [(function(p + size * step), size) for size in (0.25, 0.5, 1, 2, 4)]
                higher = [pair for pair in tried if pair[0] >= value]
                if higher:
                    break
            damping *= 4
            if damping > 1e12:
                return p, value, hessian, iteration, False
        best, size = max(higher)
        moved, gained = size**2 * step @ step, best - value
        p, value, damping = p + size * step, best, damping / 10
    return p, value, hessian, max_iterations, False


def _is_positive(matrix):
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    return np.linalg.eigvalsh(matrix / np.outer(sizes, sizes)).min() > 0


def prepare(cohort):
    """The log-likelihood on a cohort with BVRT and low_education, as a function of p."""
    scores, events = cohort.scores(["BVRT"]), cohort.events
    count = np.bincount(scores.subject, minlength=len(cohort))
    low = cohort.by_subject("low_education").to_numpy(float)
    data = (count.cumsum() - count, count, scores.time, scores.value, low)
    return lambda p: loglik(p, *data, events.entry, events.end, events.cause == 1)


TERMS, RANDOM = ("intercept", "low_education"), (0, 2, 3)
LOWER = np.tril_indices(3)
NAMES = [
    *(f"trajectory{k}.{term}" for term in TERMS for k in range(4)),
    *(
        f"random.var({b})" if a == b else f"random.cov({a},{b})"
        for b in RANDOM
        for a in RANDOM
        if a <= b
    ),
    "residual.sd",
    *(f"changepoint.{term}" for term in (*TERMS, "sd")),
    *(f"onset.{term}" for term in (*TERMS, "log_changepoint", "sd")),
]


def from_named(params):
    """The vector p of jmjax's natural parameters."""
    p, covariance = np.array([params[name] for name in NAMES]), np.zeros((3, 3))
    covariance[LOWER] = covariance.T[LOWER] = p[8:14]
    p[8:14] = np.linalg.cholesky(covariance)[LOWER]
    return p


def to_named(p):
    """The inverse of `from_named`."""
    factor, values = np.zeros((3, 3)), p.copy()
    factor[LOWER] = p[8:14]
    values[8:14] = (factor @ factor.T)[LOWER]
    return {k: abs(x) if k.endswith(".sd") else x for k, x in zip(NAMES, values, strict=True)}
