"""Both log-likelihoods the slow way: dense covariance matrices and adaptive quadrature.

Nothing here comes from the package. It reads a model's description, a cohort's two tables and
parameters by name. Formulas must be sums of columns, and knots must be given by position.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats
from scipy.interpolate import BSpline

TOLERANCE = 1e-7


class Hazard(NamedTuple):
    """From times ``[node]`` to arrays ``[component, node]``."""

    rate: Any
    cumulative: Any
    knots: Any = ()
    semi_markov: bool = False


def log_likelihood(model, cohort, params):
    """Each subject's log-likelihood, in the order of ``cohort.ids``."""
    one = _changepoint if hasattr(model, "degree") else _latent_class
    return np.array([one(model, dict(params), *subject) for subject in subjects(model, cohort)])


def subjects(model, cohort):
    """Each subject's own columns, scored visits (a row for each score) and outcome's columns."""
    columns = cohort.columns
    visits = {}
    for visit in cohort.visits.to_dict("records"):
        visits.setdefault(visit[columns.id], []).append(visit)
    for subject in cohort.subjects.to_dict("records"):
        rows = [
            subject | visit | {"_marker": marker, "_time": visit[columns.time]}
            for visit in visits.get(subject.get(columns.id), ())
            for marker in model.links
            if not np.isnan(visit[marker])
        ]
        yield subject, rows, columns.outcome


def integral(total, edges):
    """Refine a tanh-sinh rule between the edges until it settles.

    ``total(points, weights, to_end)`` gives the weighted sum; `to_end` is the distance to the
    last edge, free of rounding.
    """
    edges, before = np.unique(edges), np.nan
    if len(edges) < 2:
        return 0.0
    low, high = edges[:-1, None], edges[1:, None]
    for step in 0.5 ** np.arange(2, 8):
        x = np.arange(-4, 4 + step, step)
        left, right = (special.expit(sign * np.pi * np.sinh(x)) for sign in (1, -1))
        weights = (high - low) * step * np.pi * np.cosh(x) * left * right
        points, to_end = low + (high - low) * left, edges[-1] - high + (high - low) * right
        value = total(points.ravel(), weights.ravel(), to_end.ravel())
        if abs(value - before) <= TOLERANCE * value:
            return value
        before = value
    raise ArithmeticError(f"The integral between {edges} did not settle.")


def terms(formula, intercept=False):
    """A formula's columns, with ``"intercept"`` first if asked for and not removed."""
    parts = [part.strip() for part in formula.split("+")]
    first = ["intercept"] if intercept and "0" not in parts else []
    return first + [part for part in parts if part not in ("0", "1")]


def parameter(params, name, g=0, default=None):
    """The value in class g (from 0), or the one that all classes share."""
    value = params.get(f"{name}[{g + 1}]", params.get(name, default))
    if value is None:
        raise KeyError(name)
    return value


def predictor(params, stem, formula, row, g=0):
    """A formula's linear predictor; an intercept with no name is held at 0."""
    slopes = sum(parameter(params, f"{stem}.{x}", g) * row[x] for x in terms(formula))
    return parameter(params, f"{stem}.intercept", g, 0.0) + slopes


def m_spline_sum(knots, weights, degree):
    """``sum_m weights[m] M_m`` and its integral from the first knot."""
    padded = np.r_[[knots[0]] * degree, knots, [knots[-1]] * degree]
    heights = (degree + 1) / (padded[degree + 1 :] - padded[: -degree - 1])
    spline = BSpline(padded, heights * weights, degree)
    return spline, spline.antiderivative()


def link(model, params, marker, y):
    """``psi(y)`` and ``psi'(y)``."""
    given, suffix = model.links[marker], f"({marker})" * (len(model.links) > 1)
    kind = type(given).__name__
    if kind == "Identity":
        return y, 1.0
    if kind == "Splines":
        weights = [params[f"link.weight{m + 1}{suffix}"] for m in range(len(given.knots) + 1)]
        slope, area = m_spline_sum(given.knots, weights, 2)
        return params[f"link.offset{suffix}"] + area(y), slope(y)
    location, scale = params[f"link.location{suffix}"], params[f"link.scale{suffix}"]
    if kind == "Linear":
        return (y - location) / scale, 1 / scale
    if kind == "Asinh":
        width = params[f"link.width{suffix}"]
        return (np.arcsinh(y / width) - location) / scale, 1 / np.hypot(y, width) / scale
    a, b = params[f"link.a{suffix}"], params[f"link.b{suffix}"]
    width = given.high - given.low + 2 * given.margin
    u = (y - given.low + given.margin) / width
    density = u ** (a - 1) * (1 - u) ** (b - 1) / special.beta(a, b)
    return (special.betainc(a, b, u) - location) / scale, density / scale / width


def score_density(model, params, rows, mean, design, effects, scale=1.0):
    """``f(Y | component)``, from means ``[component, row]`` and Z ``[component, row, effect]``."""
    covariance = np.eye(len(effects))
    for (i, a), (j, b) in itertools.combinations_with_replacement(enumerate(effects), 2):
        name = f"random.var({a})" if i == j else f"random.cov({a},{b})"
        covariance[i, j] = covariance[j, i] = params.get(name, covariance[i, j])
    markers = np.array([row["_marker"] for row in rows])
    noise = [params.get(f"residual.sd({x})", params.get("residual.sd", 1.0)) for x in markers]
    own = np.array([params.get(f"marker.sd({x})", 0.0) for x in markers])
    full = scale**2 * design @ covariance @ design.swapaxes(1, 2)
    full = full + np.diag(noise) ** 2 + (markers[:, None] == markers) * own**2
    psi, slope = np.transpose([link(model, params, x["_marker"], x[x["_marker"]]) for x in rows])
    residual = psi - mean
    form = (residual * np.linalg.solve(full, residual[..., None])[..., 0]).sum(1)
    return np.exp(-(form + np.linalg.slogdet(2 * np.pi * full)[1]) / 2) * slope.prod()


def hazard(params, name, given, subject, g=0, extra=0.0):
    """A proportional hazard in class g; `extra` adds to its log, for each component."""
    log_ratio = predictor(params, name, f"{given.covariates} + {given.by_class}", subject, g)
    log_ratio += parameter(params, f"{name}.class", g, 0.0)
    ratio, kind = np.exp(log_ratio + np.reshape(extra, (-1, 1))), type(given).__name__
    if kind == "Weibull":
        shape, scale = (parameter(params, f"{name}.{x}", g) for x in ("shape", "scale"))
        return Hazard(
            lambda t: ratio * shape / scale * (t / scale) ** (shape - 1),
            lambda t: ratio * (t / scale) ** shape,
            semi_markov=given.semi_markov,
        )
    if kind == "Gompertz":
        level, slope = (parameter(params, f"{name}.{x}", g) for x in ("rate", "slope"))
        return Hazard(
            lambda t: ratio * level * np.exp(slope * t),
            lambda t: ratio * level * np.expm1(slope * t) / slope,
            semi_markov=given.semi_markov,
        )
    knots = np.array(given.knots)
    if kind == "Piecewise":
        rates = [parameter(params, f"{name}.rate{j + 1}", g) for j in range(len(knots) - 1)]
        rate, area = m_spline_sum(knots, rates * np.diff(knots), 0)
    else:
        weights = [parameter(params, f"{name}.weight{m + 1}", g) for m in range(len(knots) + 2)]
        rate, area = m_spline_sum(knots, weights, 3)
    return Hazard(
        lambda t: ratio * rate(t) * (t >= knots[0]),
        lambda t: ratio * area(np.maximum(t, knots[0])),
        knots,
        given.semi_markov,
    )


def survival(hazards, t):
    """The probability of being healthy and alive, ``[component, node]``."""
    exits = [x for name, x in hazards.items() if name != "death_after_onset"]
    return np.exp(-sum(x.cumulative(np.atleast_1d(t)) for x in exits))


def entry_probability(weights, hazards, subject, outcome):
    """``sum_c weights[c] S(entry | c)``."""
    if not hazards or outcome.entry is None:
        return weights.sum()
    return weights @ survival(hazards, subject[outcome.entry])[:, 0]


def event_probability(weights, hazards, subject, outcome):
    """``sum_c weights[c] P(events | c)``."""
    if not hazards:
        return weights.sum()
    end = subject[outcome.end]

    def leaving(t, cause):
        return survival(hazards, t) * (hazards[cause].rate(np.atleast_1d(t)) if cause else 1)

    if hasattr(outcome, "status"):
        return weights @ leaving(end, outcome.causes.get(subject[outcome.status]))[:, 0]

    healthy, diagnosis = subject[outcome.last_healthy], subject[outcome.diagnosis]
    ill = subject[outcome.ill] if outcome.ill else not np.isnan(diagnosis)
    died, after = subject[outcome.died], hazards["death_after_onset"]

    def onset_at(u, ill_for):
        start, stop = (0 * u, ill_for) if after.semi_markov else (u, 0 * u + end)
        stays = np.exp(after.cumulative(start) - after.cumulative(stop))
        return weights @ (leaving(u, "onset") * stays * (after.rate(stop) if died else 1))

    if ill and healthy == diagnosis:
        return onset_at(np.array([diagnosis]), np.array([end - diagnosis]))[0]
    last = diagnosis if ill else end
    breaks = [end - k if x.semi_markov else k for x in hazards.values() for k in x.knots]
    edges = np.clip([healthy, last, *breaks], healthy, last)
    onset = integral(lambda u, w, to_last: onset_at(u, end - last + to_last) @ w, edges)
    return onset if ill else onset + weights @ leaving(end, "death" if died else None)[:, 0]


def class_density(model, params, rows, g):
    """``f(Y | g)``."""
    if not rows:
        return np.ones(1)
    formula, markers = f"{model.by_class} + {model.common}", list(model.links)
    mean = np.array([predictor(params, "mean", formula, row, g) for row in rows])
    for x in terms(model.contrasts):
        contrasts = [params[f"contrast.{x}({marker})"] for marker in markers[:-1]]
        contrasts.append(-sum(contrasts))
        mean = mean + [contrasts[markers.index(row["_marker"])] * row[x] for row in rows]
    effects = terms(model.random, intercept=True)
    design = [[1.0 if x == "intercept" else row[x] for row in rows] for x in effects]
    if model.knot:
        time = np.array([row["_time"] for row in rows])
        u = (time - parameter(params, "knot.time", g)) / model.knot.unit
        v = np.sqrt(u**2 + model.knot.smoothing**2)
        mean = mean + parameter(params, "knot.u", g) * u + parameter(params, "knot.v", g) * v
        if model.knot.random:
            effects, design = [*effects, "before", "after"], [*design, (u - v) / 2, (u + v) / 2]
    design = np.reshape(design, (len(effects), len(rows))).T
    scale = parameter(params, "random.scale", g, 1.0)
    return score_density(model, params, rows, mean[None], design[None], effects, scale)


def _latent_class(model, params, subject, rows, outcome):
    odds = [
        np.exp(predictor(params, "membership", model.membership, subject, g))
        for g in range(model.classes - 1)
    ]
    joint = entered = 0.0
    for g, prior in enumerate(np.r_[odds, 1][:, None] / (1 + sum(odds))):
        hazards = {x: hazard(params, x, y, subject, g) for x, y in model.hazards.items()}
        weights = prior * class_density(model, params, rows, g)
        joint += event_probability(weights, hazards, subject, outcome)
        entered += entry_probability(prior, hazards, subject, outcome)
    return np.log(joint / entered)


def changepoint_density(model, params, rows, tau):
    """``f(Y | tau)`` for an array of change points, infinite for the cured."""
    if not rows:
        return np.ones(len(tau))
    time = np.array([row["_time"] for row in rows])
    since = np.maximum(time - tau[:, None], 0)
    after = [since] if model.degree == 1 else [since**k for k in range(2, model.degree + 1)]
    bases = np.stack(np.broadcast_arrays(1.0, (time - model.origin) / model.unit, *after), -1)
    coefficients = [
        [predictor(params, f"trajectory{k}", x, row) for k, x in model.trajectory.items()]
        for row in rows
    ]
    mean, design = (bases * coefficients).sum(-1), bases[..., list(model.random)]
    return score_density(model, params, rows, mean, design, model.random)


def changepoint_hazards(model, params, subject, log_tau=None):
    """The hazards given an array of log change points, or for the cured given None."""

    def extra(name):
        if log_tau is None:
            return params[f"{name}.cured"]
        return params[f"{name}.log_changepoint"] * log_tau

    others = {
        name: hazard(params, name, x, subject, extra=extra(name) if x.changepoint else 0.0)
        for name, x in model.hazards.items()
    }
    if log_tau is None:
        return others | {"onset": Hazard(lambda t: 0 * t[None], lambda t: 0 * t[None])}
    mean = predictor(params, "onset", model.onset, subject)
    mean, sd = mean + params["onset.log_changepoint"] * log_tau[:, None], params["onset.sd"]

    def z(t):
        with np.errstate(divide="ignore"):
            return (np.log(t) - mean) / sd

    def rate(t):
        return np.sqrt(2 / np.pi) / special.erfcx(z(t) / np.sqrt(2)) / (sd * t)

    return others | {"onset": Hazard(rate, lambda t: -special.log_ndtr(-z(t)))}


def _changepoint(model, params, subject, rows, outcome):
    mean = predictor(params, "changepoint", model.changepoint, subject)
    sd = params["changepoint.sd"]
    cured = special.expit(predictor(params, "cure", model.cure, subject)) if model.cure else 0.0

    def marginal(probability, rows):
        def total(log_tau, weights, _):
            weights = weights * stats.norm.pdf(log_tau, mean, sd)
            weights = weights * changepoint_density(model, params, rows, np.exp(log_tau))
            hazards = changepoint_hazards(model, params, subject, log_tau)
            return probability(weights, hazards, subject, outcome)

        kinks = np.log([row["_time"] for row in rows if row["_time"] > 0])
        edges = np.r_[mean + sd * np.array([-9, -3, -1, 1, 3, 9]), kinks]
        value = (1 - cured) * integral(total, edges.clip(mean - 9 * sd, mean + 9 * sd))
        if model.cure:
            weights = cured * changepoint_density(model, params, rows, np.array([np.inf]))
            hazards = changepoint_hazards(model, params, subject)
            value += probability(weights, hazards, subject, outcome)
        return value

    return np.log(marginal(event_probability, rows) / marginal(entry_probability, []))
