"""How often the 95% intervals and bands of `landmark_accuracy` hold the truth (target 93-97%).

python benchmarks/metrics_coverage.py [--replicates 2000] [--subjects 3000] [--cohorts NAME ...]
python benchmarks/metrics_coverage.py --study weights    # an outcome-dependent sample
python benchmarks/metrics_coverage.py --study few-cases  # AUCs near 1 (target: 93% or more)
python benchmarks/metrics_coverage.py --study rare --subjects 400  # the same, over landmarks

The cohorts have constant hazards, or come from either joint model with onsets seen exactly. To
study others, pass `coverage` a function with the signature of `competing_risks`.
"""

import argparse
from functools import partial
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy.special import ndtri

import jmjax as jm
from jmjax import datasets, metrics, predictions
from jmjax.metrics import landmark_accuracy

LANDMARKS, HORIZON = (0, 2, 4, 6, 8), 5
KEYS = ["model", "metric", "horizon", "landmark"]
POPULATION = 100_000
STUDIES = ["cohorts", "weights", "few-cases", "rare"]


def competing_risks(rng, n, censored, onset_rate=0.03, strength=1):
    """One replicate's (risks, outcomes): constant hazards given two covariates, and late entry.

    One model knows the covariates. The other measures them with new error at each landmark.
    """

    def hazards(x):
        return onset_rate * np.exp(strength * (0.8 * x[0] + 0.5 * x[1])), 0.04 * np.exp(0.4 * x[0])

    def risk_table(error_sd):
        tables = []
        for landmark in LANDMARKS:
            onset, death = hazards(covariates + rng.normal(0, error_sd, (2, n)))
            risk = onset / (onset + death) * -np.expm1(-HORIZON * (onset + death))
            columns = {"id": range(n), "landmark": landmark, "horizon": HORIZON, "risk": risk}
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)

    covariates = rng.standard_normal((2, n))
    entry = rng.uniform(-6, 3, n).clip(0)
    # The study closes exactly at the end of the last window.
    last_seen = np.minimum(entry + rng.exponential(15, n), LANDMARKS[-1] + HORIZON)
    events = rng.exponential(1 / np.stack(hazards(covariates)))
    times = np.vstack([last_seen if censored else np.full(n, np.inf), events])
    outcomes = pd.DataFrame(
        {"id": range(n), "entry": entry, "time": times.min(axis=0), "status": times.argmin(axis=0)}
    )
    return {"exact": risk_table(0), "noisy": risk_table(0.7 / strength)}, outcomes.query(
        "time > entry"
    )


def outcome_dependent(rng, n, censored, weighted=True):
    """Of `competing_risks`, every onset, half of the deaths and a fifth of the others."""
    risks, outcomes = competing_risks(rng, n, censored)
    if not censored:
        return risks, outcomes
    chance = np.array([0.2, 1, 0.5])[outcomes["status"]]
    if weighted:
        outcomes = outcomes.assign(sampling_weight=1000 / chance)
    return risks, outcomes[rng.random(len(chance)) < chance]


class Population:
    """One large cohort from a joint model, as the law that replicates are drawn from.

    The true model's risks are set against its own risks from the first visit's scores alone.
    """

    def __init__(self, model, params, small_cohort):
        fit = jm.fit(model, small_cohort, fixed=params)
        years = LANDMARKS[-1] + HORIZON
        cohort = jm.simulate(
            fit, POPULATION, schedule=LANDMARKS, follow_up=years, missing=0.1, exact_onset=True
        )
        first = np.diff(cohort.owner, prepend=-1) > 0
        columns = {"id": "id", "time": cohort.columns.time, "outcome": cohort.columns.outcome}
        seen = {
            "true": cohort,
            "first visit": jm.Cohort(cohort.visits[first], cohort.subjects, **columns),
        }
        self.risks = {}
        for name, known in seen.items():
            table = predictions.risk(
                fit, known, LANDMARKS, HORIZON, since_entry=True, intervals=None
            )
            by_subject = table.pivot(index="id", columns="landmark", values="risk")
            self.risks[name] = by_subject.reindex(cohort.ids).to_numpy()
        events = cohort.subjects.reindex(columns=["true_onset", "true_death"]).fillna(np.inf)
        self.events = events.to_numpy().T - cohort.events.entry

    def __call__(self, rng, n, censored):
        return self.tables(
            rng.integers(POPULATION, size=n), rng.exponential(15, n) if censored else np.inf
        )

    def truth(self):
        return uncensored_accuracy(*self.tables(np.arange(POPULATION), np.inf))

    def tables(self, chosen, lost):
        """(risks, outcomes) in years since entry."""
        ids = np.arange(len(chosen))
        last_seen = np.minimum(lost, np.full(len(ids), LANDMARKS[-1] + HORIZON))
        times = np.vstack([last_seen, self.events[:, chosen]])
        outcomes = {"id": ids, "entry": 0, "time": times.min(0), "status": times.argmin(0)}
        grid = {
            "id": ids.repeat(len(LANDMARKS)),
            "landmark": np.tile(LANDMARKS, len(ids)),
            "horizon": HORIZON,
        }
        risks = {x: pd.DataFrame(grid | {"risk": y[chosen].ravel()}) for x, y in self.risks.items()}
        return risks, pd.DataFrame(outcomes)


COHORTS = {
    "constant": lambda: competing_risks,
    "changepoint": lambda: Population(
        datasets.PAPER_MODEL, datasets.PAPER_PARAMS, datasets.paper_cohort()
    ),
    "latent-class": lambda: Population(
        datasets.slides_model(["IST", "BVRT"]),
        datasets.SLIDES_PARAMS,
        datasets.slides_cohort(1000, years=12),
    ),
}


def uncensored_accuracy(risks, outcomes):
    """The Mann-Whitney statistic and mean squared error, sharing no code with the library."""
    values = {}
    for model, table in risks.items():
        rows = table.merge(outcomes, on="id")
        start = rows.get("start", rows["landmark"])
        rows["case"] = (rows["status"] == 1) & (rows["time"] <= start + rows["horizon"])
        at_risk = rows[(rows["entry"] <= start) & (start < rows["time"])]
        for window, sample in at_risk.groupby(["horizon", "landmark"]):
            case, risk = sample["case"], sample["risk"]
            controls_below = risk.rank()[case].mean() - (case.sum() + 1) / 2
            values[model, "auc", *window] = controls_below / (~case).sum()
            values[model, "brier", *window] = ((case - risk) ** 2).mean()
    by_model = {model: pd.Series(values)[model] for model in risks}
    for reference, model in combinations(risks, 2):
        by_model[f"{model} - {reference}"] = by_model[model] - by_model[reference]
    return pd.concat(by_model, names=KEYS)


def coverage(simulate, replicates, subjects, seed=0):
    """Percent coverage: of the interval at each landmark, and of the band over all of them."""
    rng = np.random.default_rng(seed)
    if isinstance(simulate, Population):
        truth = simulate.truth().rename("truth")
    else:  # two million uncensored subjects, in batches to keep memory small
        batches = [uncensored_accuracy(*simulate(rng, 100_000, censored=False)) for _ in range(20)]
        truth = (sum(batches) / len(batches)).rename("truth")

    tables = []
    for replicate in range(replicates):
        result = landmark_accuracy(*simulate(rng, subjects, censored=True), seed=replicate)
        gaps = result.differences
        gaps = gaps.assign(model=gaps["model"] + " - " + gaps["reference"])
        tables.append(pd.concat([result.table, gaps]).assign(replicate=replicate))
    rows = pd.concat(tables, ignore_index=True).join(truth, on=KEYS)
    # At the first visit the two scores are one, and their difference has nothing to cover.
    rows = rows[(rows["truth"] != 0) & rows["estimate"].notna()].copy()
    rows["in_interval"] = rows["truth"].between(rows["lower"], rows["upper"])
    rows["in_band"] = rows["truth"].between(rows["band_lower"], rows["band_upper"])

    curve = KEYS[:-1]
    intervals = rows.groupby(KEYS)["in_interval"].mean().unstack()
    bands = rows.groupby([*curve, "replicate"])["in_band"].all().groupby(curve).mean()
    sizes = rows.groupby("landmark")[["n_at_risk", "n_cases"]].mean().T
    bias = (rows["estimate"] - rows["truth"]).groupby([rows[key] for key in KEYS]).mean()
    return 100 * intervals.assign(band=bands), sizes, bias.unstack()


def report(name, simulate, replicates, subjects):
    percent, sizes, bias = coverage(simulate, replicates, subjects)
    print(name, sizes.round().to_string(), percent.round(1).to_string(), sep="\n\n")
    print("\nLargest bias:", bias.abs().max(axis=1).groupby("metric").max().round(4).to_dict())
    outside = ((percent < 93) | (percent > 97)).to_numpy()
    print(f"{outside.sum()} of {percent.count().sum()} outside 93-97%.\n", flush=True)


def case_scores(shape, noise, auc):
    """Cases' scores with this AUC against standard normal controls, from standard normal noise."""
    if shape == "missed":  # most cases stand far out, and the rest look like controls
        is_missed = noise[1] < ndtri(2 * (1 - auc))
        return noise[0] + 20 * ~is_missed
    spread = {"equal": 1, "spread": 2}[shape]
    return spread * noise[0] + ndtri(auc) * np.hypot(1, spread)


def few_cases(replicates, n_controls=200, seed=0):
    """Coverage for an AUC, and for its lead of 0.02 over a correlated score. A fifth are lost."""
    rng = np.random.default_rng(seed)
    rows = []
    shapes = ["equal", "spread", "missed"]
    for shape, auc, n_cases in product(shapes, [0.9, 0.95, 0.99], [3, 5, 10, 20]):
        n = n_cases + n_controls
        status = (np.arange(n) < n_cases) * 1
        for _ in range(replicates):
            onset = np.where(status, rng.uniform(0, HORIZON, n), np.inf)
            lost = rng.exponential(4.5 * HORIZON, n)
            outcome = np.minimum(onset, lost), status * (onset < lost), HORIZON
            noise = rng.standard_normal((2, n))
            other_noise = 0.7 * noise + np.sqrt(1 - 0.7**2) * rng.standard_normal((2, n))
            better, worse = (
                metrics.auc(np.where(status, case_scores(shape, x, truth), x[0]), *outcome)
                for x, truth in [(noise, auc), (other_noise, auc - 0.02)]
            )
            if better.reason:
                continue
            gap = metrics.difference(better, worse)
            rows.append(
                {
                    "shape": shape,
                    "auc": auc,
                    "cases": n_cases,
                    "interval": 100 * (better.lower <= auc <= better.upper),
                    "difference": 100 * (gap.lower <= 0.02 <= gap.upper),
                    "lower limit": better.lower,
                }
            )
    return pd.DataFrame(rows).groupby(["shape", "auc", "cases"]).mean().unstack()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("--subjects", type=int, default=3000)
    parser.add_argument("--cohorts", nargs="+", choices=COHORTS, default=list(COHORTS))
    parser.add_argument("--study", choices=STUDIES, default="cohorts")
    options = parser.parse_args()
    if options.study == "few-cases":
        print(few_cases(options.replicates).round(2).to_string())
    elif options.study == "rare":
        rare = partial(competing_risks, onset_rate=0.0005, strength=3)
        report("rare", rare, options.replicates, options.subjects)
    elif options.study == "weights":
        report("weighted", outcome_dependent, options.replicates, options.subjects)
        ignored = partial(outcome_dependent, weighted=False)
        report("weights ignored", ignored, options.replicates // 10, options.subjects)
    else:
        for name in options.cohorts:
            report(name, COHORTS[name](), options.replicates, options.subjects)
    print(f"Monte Carlo standard error: {np.sqrt(95 * 5 / options.replicates):.2f} points.")
