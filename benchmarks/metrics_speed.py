"""CPU time of `jmjax.metrics` against R's timeROC and riskRegression, with equal answers.

JMJAX_DATA=folder python benchmarks/metrics_speed.py
python benchmarks/metrics_speed.py --slides    # only the slides' validation, which needs no file

The folder holds paquid_baseline_risks.csv: 2,561 subjects, two models, horizons 3, 5 and 10.
Starting up, loading packages and reading the file are left out on both sides.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import jmjax as jm
from jmjax import datasets, metrics

HORIZONS = (3, 5, 10)
REPEATS = 11

# Each script prints CPU seconds, then estimates, then standard errors, by metric, model, horizon.
R_SETUP = f"""
suppressMessages({{library(survival); library(commandArgs(TRUE)[1], character.only = TRUE)}})
data <- read.csv(commandArgs(TRUE)[2])
horizons <- c{HORIZONS}
repeats <- {REPEATS}
cpu <- function(code) sum(system.time(code)[c("user.self", "sys.self")])
report <- function(...) cat(sprintf("%.17g", c(...)))
"""
TIMEROC = """
seconds <- cpu(fits <- lapply(data[c("m1", "m2")], function(marker) timeROC(
    T = data$time, delta = data$status, marker = marker, cause = 1, times = horizons, iid = TRUE)))
report(seconds, sapply(fits, function(f) f$AUC_2), sapply(fits, function(f) f$inference$vect_sd_2))
"""
SCORE = """
library(prodlim)
risks <- lapply(c(a = 1, b = 2), function(k) as.matrix(data[paste0("risk", k, "_t", horizons)]))
score <- function() Score(risks, Hist(time, status) ~ 1, data = data, times = horizons, cause = 1,
    metrics = c("auc", "brier"), null.model = FALSE, se.fit = TRUE, cens.model = "km")
fit <- score()
auc <- fit$AUC$score[order(model, times)]
brier <- fit$Brier$score[order(model, times)]
report(median(replicate(repeats, cpu(score()))), auc$AUC, brier$Brier, auc$se, brier$se)
"""


def run_r(package, script, path):
    """What the script prints, or None without R or the package."""
    probe = ["Rscript", "-e", f"quit(status = !nzchar(system.file(package = '{package}')))"]
    if not shutil.which("Rscript") or subprocess.run(probe).returncode:
        return None
    command = ["Rscript", "-", package, str(path)]
    printed = subprocess.check_output(command, input=R_SETUP + script, text=True)
    return np.array(printed.split(), dtype=float)


def cpu_seconds(function):
    """The median of several calls."""
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return np.median(seconds)


def compare(package, script, path, measures, column, target):
    data = pd.read_csv(path)

    def ours():
        results = []
        for measure in measures:
            first, second = (
                [
                    measure(data[column.format(k=k, h=h)], data["time"], data["status"], h)
                    for h in HORIZONS
                ]
                for k in (1, 2)
            )
            list(map(metrics.difference, first, second))  # Score's time includes these
            results += first + second
        return results

    seconds = cpu_seconds(ours)
    printed = run_r(package, script, path)
    if printed is None:
        print(f"{package} is not installed, so it is not compared. jmjax: {seconds:.4f} s")
        return
    estimates, errors = printed[1:].reshape(2, -1)
    estimate_gap = np.abs([result.estimate for result in ours()] - estimates).max()
    se_gap = np.abs([result.se for result in ours()] / errors - 1).max()
    print(
        f"{package}: {printed[0]:.3f} s, jmjax: {seconds:.4f} s, {printed[0] / seconds:,.0f} times "
        f"faster (target {target}). Largest gaps: estimate {estimate_gap:.1e}, se {se_gap:.3%}"
    )
    if not (estimate_gap < 1e-6 and se_gap < 0.01):
        sys.exit(f"The answers differ from those of {package}.")


def time_landmarks(n=8_809, landmarks=10):
    """Three models with every difference and band, at the size of a large validation cohort."""
    rng = np.random.default_rng(0)
    outcomes = pd.DataFrame(
        {"id": range(n), "entry": 0, "time": rng.exponential(12, n), "status": rng.choice(3, n)}
    )
    grid = outcomes[["id"]].merge(pd.DataFrame({"landmark": range(landmarks)}), how="cross")
    risks = {model: grid.assign(horizon=5, risk=rng.random(len(grid))) for model in "abc"}
    seconds = cpu_seconds(lambda: metrics.landmark_accuracy(risks, outcomes))
    tracemalloc.start()
    metrics.landmark_accuracy(risks, outcomes)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    print(f"{n:,} subjects, {landmarks} landmarks, 3 models: {seconds:.3f} s, {peak:.0f} MiB")


def time_slides():
    """From three fitted models to every interval, band and paired difference."""
    training, validation = (
        datasets.slides_cohort(400, seed=1),
        datasets.slides_cohort(8809, years=12),
    )
    markers = {"IST": "IST", "BVRT": "BVRT", "both": ["IST", "BVRT"]}
    with warnings.catch_warnings():
        # Short fits will do, converged or not: the time does not depend on the estimates.
        warnings.simplefilter("ignore", jm.errors.FitWarning)
        fits = {
            name: jm.fit(datasets.slides_model(x), training, "bfgs", starts=1, max_iterations=15)
            for name, x in markers.items()
        }
        seconds = []
        for _ in range(2):
            start = time.process_time()
            result = metrics.accuracy(fits, validation, range(10), 3, since_entry=True)
            seconds.append(time.process_time() - start)
    if result.table["se"].isna().any() or result.differences["se"].isna().any():
        sys.exit("Some of the slides' figures are missing.")
    unit = 2**30 if sys.platform == "darwin" else 2**20
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    print(
        f"The slides' validation: {seconds[1]:.1f} s warm (target 10), {seconds[0]:.1f} s with "
        f"compilation; the process peaked at {peak:.2f} GiB, fits included (target 2)"
    )


def compare_with_r():
    path = Path(os.environ.get("JMJAX_DATA", "")) / "paquid_baseline_risks.csv"
    if not path.exists():
        sys.exit(f"Needs {path.name}: point JMJAX_DATA at a folder that has it.")
    compare("riskRegression", SCORE, path, [metrics.auc, metrics.brier], "risk{k}_t{h}", target=2)
    compare("timeROC", TIMEROC, path, [metrics.auc], "m{k}", target=100)
    time_landmarks()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", action="store_true")
    if not parser.parse_args().slides:
        compare_with_r()
    time_slides()
