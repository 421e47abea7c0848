"""The files in tests/reference as models, cohorts and parameters under this library's names.

``load("lcmm/weibull_G2")`` gives a `Case`. The public data sets come from the folder that
JMJAX_DATA names.
"""

import functools
import itertools
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jmjax as jm

FOLDER = Path(__file__).parent / "reference"
_LCMM = sorted(f"lcmm/{path.stem}" for path in (FOLDER / "lcmm").glob("*.json"))

CHANGEPOINT = ["changepoint/at_paper_parameters", "changepoint/at_best_known_optimum"]
LCMM = [name for name in _LCMM if "dynpred" not in name]
DYNPRED = [name for name in _LCMM if "dynpred" in name]
SMOOTHHAZARD = [f"smoothhazard/idm_{x}" for x in ("weibull", "weibull_edge_patterns", "mspline")]
ILLNESS_DEATH = [f"illness_death/{x}" for x in ("small", "paquid_size", "estimated_knots")]
GENERAL = sorted(f"general/{path.stem}" for path in (FOLDER / "general").glob("*.json"))
# The maximum likelihood fits of the latent class model: idm_mspline is penalised.
FITS = [*LCMM, *SMOOTHHAZARD[:2], *ILLNESS_DEATH]

TRANSITIONS = {"01": "onset", "02": "death", "12": "death_after_onset"}
CAUSES = {1: "onset", 2: "death"}


@dataclass(frozen=True)
class Case:
    """One reference. Classes keep the reference's order, which need not be ours.

    `estimates` and `errors` (by central differences) have our names but the reference's
    identification convention; `params` has ours. They differ only where `unit_intercept`: the
    reference holds the random intercept's variance at 1, and we the error's.
    """

    name: str
    raw: dict[str, Any]
    model: Any
    cohort: jm.Cohort
    loglik: float
    n_parameters: int
    estimates: dict[str, float]
    errors: dict[str, float] = field(default_factory=dict)
    posterior: pd.DataFrame | None = None  # by subject's id and class
    unit_intercept: bool = False
    truth: dict[str, float] | None = None  # of a simulated cohort, in our convention

    @property
    def params(self):
        """The reference estimates, for ``fixed=``, ``init=`` or ``pack``."""
        return _with_unit_error(self.estimates) if self.unit_intercept else dict(self.estimates)

    def at_reference(self):
        """A fit that holds every parameter at `params`."""
        return jm.fit(self.model, self.cohort, fixed=self.params)


class Gaps(NamedTuple):
    """The largest differences between a fit and its reference; NaN where that gives none."""

    estimate: float  # in the reference's standard errors
    posterior: float
    se: float  # relative


def data_file(name):
    """The public data file that a case needs, or None if it brings its own."""
    if name in ILLNESS_DEATH:
        return None
    return Path(_raw(name)["data"]["file"]).name


@functools.cache
def load(name):
    """The case of a name in `CHANGEPOINT`, `LCMM` or another of the lists above."""
    readers = {
        "changepoint": _changepoint,
        "lcmm": _lcmm,
        "smoothhazard": _smoothhazard,
        "illness_death": _illness_death,
        "general": _general,
    }
    return readers[name.split("/")[0]](name, _raw(name))


def gaps(case, fit):
    """Compare a latent class fit with the reference, in the reference's order and convention."""
    ours, names = fit.params, list(case.errors)
    theirs, errors = (np.array([x[name] for name in names]) for x in (case.estimates, case.errors))

    def translated(values, order):
        moved = relabelled(dict(zip(ours.index, values, strict=True)), case.model, order)
        moved = _with_unit_intercept(moved) if case.unit_intercept else moved
        return np.array([moved[name] for name in names])

    def estimate_gap(order):
        return max(abs(translated(ours, order) - theirs) / errors, default=np.nan)

    def posterior_gap(order):
        if case.posterior is None:
            return np.nan
        chosen = weights.loc[case.posterior.index, list(order)].to_numpy()
        return abs(chosen - case.posterior.to_numpy()).max()

    likelihood = jm.likelihood(fit, case.cohort)
    weights = pd.DataFrame(likelihood.posterior_weights(fit.theta), likelihood.ids)
    orders = itertools.permutations(range(case.model.classes))
    order = min(orders, key=estimate_gap if names else posterior_gap)

    steps = np.diag(1e-6 * abs(ours.to_numpy()).clip(1e-3))
    slopes = [
        (translated(ours + h, order) - translated(ours - h, order)) / (2 * h.sum()) for h in steps
    ]
    jacobian = np.transpose(slopes)
    se = np.sqrt(np.diag(jacobian @ fit.vcov.fillna(0).to_numpy() @ jacobian.T))
    return Gaps(
        estimate_gap(order), posterior_gap(order), max(abs(se / errors - 1), default=np.nan)
    )


def relabelled(params, model, order):
    """The same distribution with class ``order[g]`` as class g (from 0), anchored afresh."""
    moved, count = dict(params), len(order)
    shift = 0.0
    for stem in dict.fromkeys(name[: name.rindex("[")] for name in params if name.endswith("]")):
        held = float(stem == "random.scale")
        values = np.array([params.get(f"{stem}[{g + 1}]", held) for g in order])
        if stem == "random.scale":
            moved |= {x: moved[x] * values[-1] ** 2 for x in _named(moved, r"random\.(var|cov)")}
            values, last_scale = values / values[-1], values[-1]
        elif stem.startswith("membership."):
            values = values - values[-1]
        elif stem.endswith(".class"):
            cause, factor = stem.removesuffix(".class"), np.exp(values[-1])
            moved |= {x: moved[x] * factor for x in _named(moved, rf"{cause}\.(rate|weight)\d")}
            if f"{cause}.scale" in moved:
                moved[f"{cause}.scale"] /= factor ** (1 / moved[f"{cause}.shape"])
            values = values - values[-1]
        elif stem == "mean.intercept" and "mean.intercept[1]" not in params:
            values, shift = values - values[0], values[0]
        moved |= {x: values[g] for g in range(count) if (x := f"{stem}[{g + 1}]") in params}
    for name in _named(moved, r"link\.location"):
        moved[name] += shift * moved[name.replace("location", "scale", 1)]
    for name in _named(moved, r"link\.(offset|threshold)"):
        moved[name] -= shift
    several = len(model.links) > 1
    if model.class_variance and several and "random.var(intercept)" not in params:
        return _rescaled(moved, last_scale)
    return moved


def _named(params, pattern):
    return [name for name in params if re.match(pattern, name)]


def _rescaled(params, unit):
    """The parameters of the latent process divided by `unit`."""
    powers = {
        r"mean\.|contrast\.|knot\.[uv]|(residual|marker|serial)\.sd": -1,
        r"link\.(offset|weight|threshold)": -1,
        r"random\.(var|cov)": -2,
        r"link\.scale": 1,
    }
    return params | {
        name: params[name] * unit**power
        for pattern, power in powers.items()
        for name in _named(params, pattern)
    }


def _with_unit_error(params):
    moved = _rescaled(params | {"random.var(intercept)": 1.0}, params["residual.sd"])
    return {name: value for name, value in moved.items() if name != "residual.sd"}


def _with_unit_intercept(params):
    return _rescaled(params | {"residual.sd": 1.0}, params["random.var(intercept)"] ** 0.5)


def _raw(name):
    path = f"{name}/case" if name in ILLNESS_DEATH else name
    path = "changepoint_paquid" if name in CHANGEPOINT else path
    return json.loads((FOLDER / f"{path}.json").read_text())


def _table(data):
    """A public data set, filtered and extended as the reference says."""
    name = Path(data["file"]).name
    if not os.environ.get("JMJAX_DATA"):
        raise FileNotFoundError(f"Point JMJAX_DATA at a folder that has {name}.")
    table = pd.read_csv(Path(os.environ["JMJAX_DATA"]) / name)
    for condition in data.get("keep_rows_where", ()):
        table = table.query(condition)
    for column, expression in data.get("derived_columns", {}).items():
        table = table.assign(**{column: table.eval(expression, engine="python")})
    return table


def _formula(terms):
    return " + ".join(["1", *(term for term in terms if term != "intercept")])


def _by_class(stem, values, specific=True, held=None):
    """Names for a list by class, less the entry `held`."""
    if not specific or len(values) == 1:
        return {} if held is not None else {stem: values[0]}
    skipped = None if held is None else held % len(values)
    return {f"{stem}[{g + 1}]": value for g, value in enumerate(values) if g != skipped}


def _covariance(terms, matrix, unit_first=False):
    return {
        f"random.var({a})" if i == j else f"random.cov({a},{b})": matrix[i][j]
        for (i, a), (j, b) in itertools.combinations_with_replacement(enumerate(terms), 2)
        if j or not unit_first
    }


def _errors(raw, named):
    """Our names for the standard errors that the reference lists by path."""
    listed = raw["independent_check"].get("central_difference_se", {})

    def tree(node, path):
        if isinstance(node, dict):
            return {key: tree(child, [*path, key]) for key, child in node.items()}
        if isinstance(node, list):
            return [tree(child, [*path, str(i)]) for i, child in enumerate(node)]
        return listed.get(".".join(path))

    errors = {name: se for name, se in named(tree(raw["estimates"], [])).items() if se}
    assert len(errors) == len(listed), f"{raw['id']} has a standard error with no name"
    return errors


def _changepoint(name, raw):
    visits = _table(raw["data"]).eval("low_education = 1 - CEP")
    outcome = jm.RightCensored(entry="age_init", end="agedem", status="dem")
    at = raw[name.split("/")[1]]
    given = at["parameters"]
    pairs = {f"trajectory{k}": (given["beta"][k], given["alpha"][k]) for k in range(4)}
    pairs |= {"changepoint": given["tau"], "onset": given["gamma"]}
    params = {
        f"{stem}.{term}": value
        for stem, pair in pairs.items()
        for term, value in zip(("intercept", "low_education"), pair, strict=True)
    }
    params |= _covariance(given["random"], given["G"]) | {
        "residual.sd": given["sigma"],
        "changepoint.sd": given["sigma_tau"],
        "onset.log_changepoint": given["eta"],
        "onset.sd": given["sigma_event"],
    }
    formulas = dict.fromkeys(("trajectory", "changepoint", "onset"), "low_education")
    model = jm.ChangePointModel("BVRT", degree=3, random=[0, 2, 3], origin=65, unit=10, **formulas)
    cohort = jm.Cohort(visits, id="ID", time="age", outcome=outcome)
    return Case(name, raw | at, model, cohort, at["loglik"], 22, params)


def _link(link):
    if link["type"] == "beta":
        return jm.links.Beta(*link["range"], margin=link["eps"])
    return jm.links.Splines(link["knots"]) if link["type"] == "ispline" else jm.links.Linear()


def _hazard(kind, covariates, knots, **options):
    if kind == "weibull":
        return jm.hazards.Weibull(_formula(covariates), **options)
    baseline = jm.hazards.Piecewise if kind == "piecewise" else jm.hazards.Splines
    return baseline(_formula(covariates), knots=knots, **options)


def _lcmm(name, raw):
    spec, survival, hazards, outcome = raw["model"], raw["model"]["survival"], {}, None
    if survival:
        causes = dict(list(CAUSES.items())[: survival["n_causes"]])
        end, status, entry = (survival[f"{x}_column"] for x in ("time", "event", "entry"))
        outcome = jm.RightCensored(end, status, entry, causes)
        classes = survival["baseline_across_classes"].removeprefix("class-")
        parts = (survival[x] for x in ("baseline", "covariates", "knots"))
        hazards = dict.fromkeys(causes.values(), _hazard(*parts, classes=classes))
    markers, specific = spec["markers"], spec["class_specific_terms"]
    links = [_link(x) for x in spec["links"]] if spec["links"] else [jm.links.Identity()]
    model = jm.LatentClassModel(
        dict(zip(markers, links, strict=True)),
        classes=spec["n_classes"],
        by_class=_formula(specific),
        common=_formula(x for x in spec["fixed_terms"] if x not in specific),
        random=_formula(spec["random_terms"]),
        class_variance=spec["class_specific_random_effect_scale"],
        contrasts=_formula(spec["contrast_terms"]),
        membership=_formula(spec["class_membership_terms"]),
        hazards=hazards,
    )
    visits = _table(raw["data"]).dropna(subset=markers, how="all")  # lcmm drops the unscored
    time = "obs_time" if "obs_time" in visits else "age"
    cohort = jm.Cohort(visits, id="ID", time=time, outcome=outcome, keep_late_scores=True)
    named, given = functools.partial(_lcmm_names, spec, model), raw.get("posterior")
    posterior = given and pd.DataFrame(given["given_markers_and_event"], given["subjects"])
    estimates, errors = named(raw["estimates"]), _errors(raw, named)
    if errors and len(spec["random_terms"]) == 3:
        # This covariance is nearly singular, and the file's central differences overstate its
        # standard errors by up to 9%. lcmm's own agree with differences in smaller steps.
        own = raw["standard_errors"]["random_effects_covariance"]
        errors |= _covariance(spec["random_terms"], own)
    return Case(
        name, raw, model, cohort, raw["loglik"], raw["n_parameters"], estimates, errors, posterior
    )


def _lcmm_names(spec, model, tree):
    named, markers, linked = {}, spec["markers"], bool(spec["links"])
    several = len(markers) > 1
    for term, values in tree.get("class_membership", {}).items():
        named |= _by_class(f"membership.{term}", values, held=-1)
    for term, values in tree["fixed_effects"].items():
        held = 0 if linked and term == "intercept" else None
        named |= _by_class(f"mean.{term}", values, term in spec["class_specific_terms"], held)
    for term, values in tree.get("contrasts", {}).items():
        named |= {f"contrast.{term}({x})": values[k] for k, x in enumerate(markers[:-1])}
    named |= _covariance(spec["random_terms"], tree["random_effects_covariance"], several)
    if model.class_variance:
        named |= _by_class("random.scale", tree["random_effects_sd_multiplier"], held=-1)
    for k, marker in enumerate(markers):
        suffix = f"({marker})" if several else ""
        if several:
            named[f"marker.sd{suffix}"] = tree["marker_intercept_sd"][k]
        if several or not linked:
            named[f"residual.sd{suffix}"] = tree["residual_sd"][k]
        if linked:
            named |= {f"link.{x}{suffix}": y for x, y in _numbered(tree["links"][k]).items()}
    for (cause, hazard), own in zip(model.hazards.items(), tree.get("hazards", ()), strict=True):
        baseline = {x: y for x, y in own.items() if "log_hazard" not in x}
        baseline = {x: np.array(y, object).T.tolist() for x, y in baseline.items()}
        for label, values in _numbered(baseline).items():
            named |= _by_class(f"{cause}.{label}", values, hazard.classes == "specific")
        if hazard.classes == "proportional":
            named |= _by_class(f"{cause}.class", own["class_log_hazard_ratio"], held=-1)
        named |= {f"{cause}.{x}": y for x, y in own["log_hazard_ratios"].items()}
    return named


def _numbered(values):
    """``weights`` and ``rates`` as ``weight1``, ``weight2`` and so on."""
    flat = {}
    for key, value in values.items():
        listed = key in ("weights", "rates")
        flat |= {f"{key[:-1]}{m}": x for m, x in enumerate(value, 1)} if listed else {key: value}
    return flat


def _smoothhazard(name, raw):
    def named(tree):
        return {
            f"{cause}.{label}": value
            for code, cause in TRANSITIONS.items()
            for label, value in (_numbered(tree[code]) | tree[code]["log_hazard_ratios"]).items()
            if label != "log_hazard_ratios"
        }

    spec, subjects = raw["model"], _table(raw["data"])
    # The file prints 15 digits, which can put the last knot just short of the last time.
    knots = {
        x: [*y[:-1], max(y[-1], subjects["t"].max())] for x, y in (spec["knots"] or {}).items()
    }
    hazards = {
        cause: _hazard(spec["baseline"], spec["covariates"][code], knots.get(code))
        for code, cause in TRANSITIONS.items()
    }
    outcome = jm.IllnessDeath("l", "r", "t", "death", entry="e", ill="dementia")
    cohort, model = (
        jm.Cohort(subjects=subjects, outcome=outcome),
        jm.LatentClassModel(hazards=hazards),
    )
    loglik = raw["independent_check"].get("unpenalised_loglik", raw["loglik"])
    estimates = named(raw["estimates"])
    return Case(
        name, raw, model, cohort, loglik, raw["n_parameters"], estimates, _errors(raw, named)
    )


def _illness_death(name, raw):
    subjects, visits = (pd.read_csv(FOLDER / name / f"{x}.csv") for x in ("subjects", "visits"))
    knots, linked = raw["estimates"]["marker"]["knot"], "link" in raw["estimates"]
    estimated, scaled = (raw["se_recheck"]["marker"][x][0] for x in ("knot", "re_sd_multiplier"))
    if not estimated:
        u = (visits["age"] - knots[0]) / 10
        v = np.hypot(u, 0.1)
        visits = visits.assign(u=u, v=v, before=(u - v) / 2, after=(u + v) / 2)
    model = jm.LatentClassModel(
        {"score": jm.links.Beta(0, 40) if linked else jm.links.Identity()},
        classes=len(knots),
        by_class="1" if estimated else "1 + u + v",
        common="cep + sex",
        random="1" if estimated else "1 + before + after",
        class_variance=bool(scaled),
        hazards=dict.fromkeys(TRANSITIONS.values(), jm.hazards.Weibull("cep + sex")),
        knot=jm.Knot() if estimated else None,
    )

    def named(tree):
        marker, stem = tree["marker"], "knot" if estimated else "mean"
        values = {
            **_by_class("membership.intercept", tree["membership"]["intercept"], held=-1),
            **_by_class("mean.intercept", marker["intercept"], held=0 if linked else None),
            **(_by_class("knot.time", marker["knot"]) if estimated else {}),
            **_by_class(f"{stem}.u", marker["u"]),
            **_by_class(f"{stem}.v", marker["v"]),
            **{f"mean.{x}": marker[x] for x in ("cep", "sex")},
            **_covariance(("intercept", "before", "after"), marker["B"], linked),
            **(_by_class("random.scale", marker["re_sd_multiplier"], held=-1) if scaled else {}),
            "residual.sd": marker["sigma"],
            **{f"link.{x}": y for x, y in tree.get("link", {}).items() if x != "range"},
        }
        for code, cause in TRANSITIONS.items():
            for label, value in tree["hazards"][code].items():
                values |= _by_class(f"{cause}.{label}", np.ravel(value).tolist())
        return values

    outcome = jm.IllnessDeath("last_healthy", "diagnosis", "end", "died", entry="entry")
    path, truth = FOLDER / name / "posterior.csv", named(raw["truth"])
    return Case(
        name,
        raw,
        model,
        jm.Cohort(visits, subjects, id="id", time="age", outcome=outcome),
        raw["loglik"],
        raw["n_parameters"],
        named(raw["estimates"]),
        named(raw["se_recheck"]),
        posterior=pd.read_csv(path, index_col="id") if path.exists() else None,
        unit_intercept=linked,
        truth=_with_unit_error(truth) if linked else truth,
    )


def _general(name, raw):
    spec, check = raw["model"], raw["independent_check"]
    (process,), survival, time = spec["processes"], spec["survival"], spec["time_column"]
    marker, specific = process["name"], process["class_specific_terms"]
    visits, hazards, outcome, unit = _table(raw["data"]).dropna(subset=marker), {}, None, 1
    if survival:
        hazards = {"onset": jm.hazards.Weibull(_formula(survival["covariates"]))}
        outcome = jm.RightCensored(*(survival[f"{x}_column"] for x in ("time", "event", "entry")))
        time, unit = "age", 10  # our visits share the hazard's time, and the file's t is in decades
    model = jm.LatentClassModel(
        marker,
        classes=spec["n_classes"],
        by_class=_formula(specific),
        common=_formula(x for x in process["fixed_terms"] if x not in specific),
        random=_formula(process["random_terms"]),
        hazards=hazards,
        serial={"BM": "brownian", "AR": "autoregressive"}.get(process.get("serial")),
    )
    ours = {
        r"\.class(\d)$": r"[\1]",
        r"^hazard\.": "onset.",
        rf"^{marker}\.(var|cov)\(": r"random.\1(",
        rf"^{marker}\.threshold": "link.threshold",
        rf"^{marker}\.(serial|residual)_": r"\1.",
        rf"^{marker}\.": "mean.",
    }

    def named(values):
        for pattern, replacement in ours.items():
            values = {re.sub(pattern, replacement, x): y for x, y in values.items()}
        return {x: y / unit if x == "serial.rate" else y for x, y in values.items()}

    cohort = jm.Cohort(visits, id=raw["data"]["subject_column"], time=time, outcome=outcome)
    estimates, errors = (named(check[f"accurate_{x}"]) for x in ("estimates", "standard_errors"))
    return Case(
        name, raw, model, cohort, check["accurate_loglik"], raw["n_parameters"], estimates, errors
    )
