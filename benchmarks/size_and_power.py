"""How often each of the three tests rejects at the 5% level, when its null is true and when not.

    python -m benchmarks.size_and_power [replicates] [independence | classes | changepoint ...]

The bootstrap tests take one resample for each replicate, and pool them for the critical value.
Power uses a fifth as many replicates. Entry is delayed in all of them.
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import jmjax as jm
from benchmarks.scenarios import BEND, SCENARIOS, T, by_class, weibull
from jmjax import checks

CLASSES = SCENARIOS["classes"]
ONE_CLASS = replace(
    CLASSES,
    model=replace(CLASSES.model, classes=1),
    truth={
        "mean.intercept": 28,
        f"mean.{T}": -2,
        "mean.x": 2,
        "random.var(intercept)": 9,
        "residual.sd": 2,
        "onset.x": -0.5,
    }
    | weibull("onset", 12, 90),
)
CLOSE_CLASSES = replace(
    CLASSES,
    truth=CLASSES.truth | by_class("mean.intercept", [29, 27]) | by_class(f"mean.{T}", [-1.5, -3]),
)
BENT = replace(
    SCENARIOS["change point"],
    truth=BEND
    | {"trajectory2.intercept": -0.01, "onset.log_changepoint": 0.3, "onset.intercept": 3.15},
)
STRAIGHT = replace(
    BENT,
    truth=BEND
    | {
        "trajectory2.intercept": 0.0,
        "onset.log_changepoint": 0.0,
        "onset.intercept": 4.48,
        "onset.sd": 0.08,
    },
)


def dependent(seed):
    """Two classes, with onset and the random intercept also sharing an unseen covariate."""
    model = replace(
        CLASSES.model, common="x + hidden", hazards={"onset": jm.hazards.Weibull("x + hidden")}
    )
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": random.integers(2, size=500),
            "entry": random.uniform(65, 85, 500),
            "hidden": random.normal(size=500),
        }
    )
    truth = CLASSES.truth | {"mean.hidden": 2, "random.var(intercept)": 2, "onset.hidden": -0.5}
    return jm.simulate(
        model, table, params=truth, schedule=[0, 3, 6, 9, 12], dropout=0.05, seed=seed
    )


def independence(draw, count):
    fits = (jm.fit(CLASSES.model, draw(seed), init=CLASSES.truth) for seed in range(count))
    return [
        checks.conditional_independence(fit)["p"]["all"] < 0.05 for fit in fits if fit.converged
    ]


def pooled(test, model, subjects):
    def rejections(draw, count):
        found = []
        for seed in range(count):
            try:
                found.append(test(model, draw(seed, subjects), replicates=1, seed=seed))
            except jm.InputError as error:
                print(f"replicate {seed}: {error}", file=sys.stderr)
        critical = np.quantile([x.replicates[0] for x in found], 0.95)
        return [x.statistic > critical for x in found]

    return rejections


TESTS = {
    "independence": (independence, CLASSES.draw, dependent),
    "classes": (
        pooled(checks.number_of_classes, CLASSES.model, 200),
        ONE_CLASS.draw,
        CLOSE_CLASSES.draw,
    ),
    "changepoint": (pooled(checks.changepoint, BENT.model, 120), STRAIGHT.draw, BENT.draw),
}


def main(replicates=500, *chosen):
    warnings.simplefilter("ignore", jm.FitWarning)
    for name in chosen or TESTS:
        run, null, alternative = TESTS[name]
        for label, draw, count in (
            ("size", null, int(replicates)),
            ("power", alternative, int(replicates) // 5),
        ):
            rejected = run(draw, count)
            print(f"{name}: {label} {100 * np.mean(rejected):.1f}% of {len(rejected)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
