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
REACH = 8.0  # of the grid over the random effects, in standard deviations


class Hazard(NamedTuple):
    """From times ``[node]`` to arrays ``[component, node]``."""

    rate: Any
    cumulative: Any
    knots: Any = ()
    semi_markov: bool = False


def log_likelihood(model, cohort, params, ids=None):
    """Each subject's log-likelihood, or that of some `ids`, in the order of ``cohort.ids``."""
    one = _changepoint if hasattr(model, "degree") else _latent_class
    params = with_facts(model, cohort, params)
    each = subjects(model, cohort)
    return np.array([one(model, params, *x) for x in each if ids is None or x[0]["id"] in ids])


def with_facts(model, cohort, params):
    """The parameters, and what the training scores fix: the earliest one's time, and the levels."""
    rows = [row for _, own, _ in subjects(model, cohort) for row in own]
    facts = {"_origin": min((row["_time"] for row in rows), default=0.0)}
    for marker, given in model.links.items():
        levels = np.unique([row[marker] for row in rows if row["_marker"] == marker])
        if type(given).__name__ == "Rounded":
            inner = given.link
            ends = (inner.low, inner.high) if hasattr(inner, "low") else levels
            ends = getattr(inner, "knots", ends)
            levels = np.array(given.levels or np.arange(ends[0], ends[-1] + 1))
        facts[f"_levels({marker})"] = levels
    return facts | dict(params)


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
    given = getattr(given, "link", given)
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


def direction(model, marker):
    return -1 if marker in (model.falling or ()) else 1


def score_edges(model, params, marker, y):
    """The latent values between which the score is y. They are equal if it has a density."""
    given, suffix = model.links[marker], f"({marker})" * (len(model.links) > 1)
    kind = type(given).__name__
    if kind in ("Ordinal", "Rounded"):
        levels = params[f"_levels({marker})"]
        if kind == "Ordinal":
            cuts = [params[f"link.threshold{k}{suffix}"] for k in range(1, len(levels))]
        else:
            cuts = link(model, params, marker, (levels[1:] + levels[:-1]) / 2)[0]
        ends = np.r_[-np.inf, cuts, np.inf][list(levels).index(y) :][:2]
    else:
        ends = np.full(2, link(model, params, marker, y)[0], float)
        if kind == "Censored":
            at_end = np.array([y == given.low, y == given.high])
            cut = link(model, params, marker, y + given.step * (at_end @ [0.5, -0.5]))[0]
            ends = np.where(at_end, [-np.inf, np.inf], cut)
    return np.sort(direction(model, marker) * ends)


def between(low, high):
    """The standard normal probability, from the nearer tail."""
    sign = np.where(low > 0, -1, 1)
    return sign * (special.ndtr(sign * high) - special.ndtr(sign * low))


def noise_sd(params, marker):
    return params.get(f"residual.sd({marker})", params.get("residual.sd", 1.0))


def effects_covariance(params, effects):
    covariance = np.eye(len(effects))
    for (i, a), (j, b) in itertools.combinations_with_replacement(enumerate(effects), 2):
        name = f"random.var({a})" if i == j else f"random.cov({a},{b})"
        covariance[i, j] = covariance[j, i] = params.get(name, covariance[i, j])
    return covariance


def latent_covariance(model, params, rows, design, effects, scale=1.0):
    """``[component, row, row]``, of all but the errors."""
    markers, time = (np.array([row[x] for row in rows]) for x in ("_marker", "_time"))
    own = np.array([params.get(f"marker.sd({x})", 0.0) for x in markers])
    full = scale**2 * design @ effects_covariance(params, effects) @ design.swapaxes(1, 2)
    full = full + (markers[:, None] == markers) * own**2
    if model.serial == "brownian":
        return full + params["serial.sd"] ** 2 * (np.minimum.outer(time, time) - params["_origin"])
    if model.serial == "autoregressive":
        apart = abs(time[:, None] - time)
        return full + params["serial.sd"] ** 2 * np.exp(-params["serial.rate"] * apart)
    return full


def score_density(model, params, rows, mean, design, effects, scale=1.0):
    """``f(Y | component)``, from means ``[component, row]`` and Z ``[component, row, effect]``."""
    if any(type(x).__name__ in ("Ordinal", "Rounded", "Censored") for x in model.links.values()):
        # Many change points give the same trajectory: all those after the last visit, for one.
        flat = np.hstack([mean, design.reshape(len(mean), -1)]).round(9)
        _, first, place = np.unique(flat, axis=0, return_index=True, return_inverse=True)
        grid = Grid(model, params, rows, effects, scale)
        return np.array([grid.at(mean[c], design[c]).weights.sum() for c in first])[place.ravel()]
    markers = [row["_marker"] for row in rows]
    full = latent_covariance(model, params, rows, design, effects, scale)
    full = full + np.diag([noise_sd(params, x) for x in markers]) ** 2
    psi, slope = np.transpose([link(model, params, x["_marker"], x[x["_marker"]]) for x in rows])
    residual = psi * [direction(model, x) for x in markers] - mean
    form = (residual * np.linalg.solve(full, residual[..., None])[..., 0]).sum(1)
    return np.exp(-(form + np.linalg.slogdet(2 * np.pi * full)[1]) / 2) * slope.prod()


def normal_grid(information):
    """The trapezoid rule for a standard normal variable, on which scores give this information.

    The step is the least SD that a posterior can have, so the error is about ``exp(-2 pi^2)``.
    """
    step = 1 / np.sqrt(1 + information)
    z = step * np.arange(-(REACH // step), REACH // step + 1)
    return z, step * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


class Nodes(NamedTuple):
    """The random effects ``[node, effect]``, and ``f(Y, effects)`` on them ``[node]``.

    By marker, `own` has its intercept's values, and ``[node, value]`` their law given the rest.
    """

    effects: Any
    weights: Any
    own: Any


class Grid:
    """Some rows' scores on an even grid over the random effects, and over each marker's own.

    A row with no score, such as a visit to predict, only makes the grid finer.
    """

    def __init__(self, model, params, rows, effects, scale=1.0):
        values, vectors = np.linalg.eigh(effects_covariance(params, effects))
        self.root = scale * vectors * np.sqrt(values.clip(0))
        self.noise = np.array([noise_sd(params, row["_marker"]) for row in rows])
        self.markers = {x: (params.get(f"marker.sd({x})", 0.0), []) for x in model.links}
        self.own_information = dict.fromkeys(model.links, 0.0)
        for j, row in enumerate(rows):
            marker = row["_marker"]
            sd, scored = self.markers[marker]
            self.own_information[marker] += (sd / self.noise[j]) ** 2
            if marker in row:
                low, high = score_edges(model, params, marker, row[marker])
                slope = link(model, params, marker, row[marker])[1] if low == high else None
                scored.append((j, low, high, slope))

    def at(self, mean, design):
        """`Nodes`, for one component's means ``[row]`` and Z ``[row, effect]``."""
        loadings = design @ self.root / self.noise[:, None]
        information, axes = np.linalg.eigh(loadings.T @ loadings)
        z, weights = np.zeros((1, 0)), np.ones(1)
        for points, shares in map(normal_grid, information):
            z = np.column_stack([z.repeat(len(points), 0), np.tile(points, len(z))])
            is_near = (z**2).sum(1) <= REACH**2
            z, weights = z[is_near], np.outer(weights, shares).ravel()[is_near]
        effects, own = z @ (self.root @ axes).T, {}
        for marker, (sd, scored) in self.markers.items():
            points, joint = normal_grid(self.own_information[marker]) if sd else ([0.0], [1.0])
            intercepts, joint = sd * np.array(points), np.ones((len(z), 1)) * joint
            for j, low, high, slope in scored:
                latent = (mean[j] + effects @ design[j])[:, None] + intercepts
                joint = joint * self._chance(latent, low, high, slope, self.noise[j])
            weights = weights * joint.sum(1)
            own[marker] = intercepts, joint / joint.sum(1, keepdims=True).clip(1e-300)
        return Nodes(effects, weights, own)

    @staticmethod
    def _chance(latent, low, high, slope, sd):
        if slope is None:
            return between((low - latent) / sd, (high - latent) / sd)
        return slope * np.exp(-(((low - latent) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))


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
