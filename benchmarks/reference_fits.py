"""Fit every reference with default settings, and print how far each fit is from it.

    JMJAX_DATA=<folder> python -m benchmarks.reference_fits [part of a name ...]

The gaps are the largest over the parameters or subjects: estimates in standard errors, posterior
probabilities as they are, and standard errors as a ratio less 1. Where the default fit ends above
the reference, `dense` is its log-likelihood by an independent evaluation, and the gaps are those
of a second fit, started at the reference. The exit status is 1 if any case falls short.
"""

import sys
import time
import warnings

import jax
import numpy as np
import pandas as pd

import jmjax as jm
from tests import dense, references

LOGLIK, ESTIMATE, POSTERIOR, SE = 0.01, 0.05, 0.005, 0.02


def row(name):
    case, started = references.load(name), time.process_time()
    fit = jm.fit(case.model, case.cohort, progress=False)
    seconds, confirmed, nearest = time.process_time() - started, np.nan, fit
    if fit.loglik > case.loglik + LOGLIK:
        confirmed = dense.log_likelihood(case.model, case.cohort, fit.params).sum()
        nearest = jm.fit(case.model, case.cohort, init=case.params, progress=False)
    gaps = references.Gaps(np.nan, np.nan, np.nan)
    if name not in references.CHANGEPOINT and "competing_G2" not in name:  # that one is degenerate
        gaps = references.gaps(case, nearest)
    failures = [
        not fit.converged,
        fit.loglik < case.loglik - LOGLIK,
        abs(confirmed - fit.loglik) > LOGLIK,
        fit.n_parameters != case.n_parameters,
        *np.greater(gaps, (ESTIMATE, POSTERIOR, SE)),
    ]
    return {
        "reference": f"{case.loglik:.3f}",
        "ours": f"{fit.loglik:.3f}",
        "dense": f"{confirmed:.3f}".replace("nan", "-"),
        "parameters": f"{case.n_parameters}/{fit.n_parameters}",
        **{key: f"{gap:.4f}".replace("nan", "-") for key, gap in gaps._asdict().items()},
        "best/starts": f"{(fit.starts['mode'] == 1).sum()}/{len(fit.starts)}",
        "cpu_s": f"{seconds:.1f}",
        "verdict": "SHORT" if any(failures) else "ok",
    }


def main(parts):
    warnings.simplefilter("ignore", jm.FitWarning)
    rows = {}
    for name in [references.CHANGEPOINT[1], *references.FITS]:
        if not parts or any(part in name for part in parts):
            rows[name] = row(name)
            print(name, *rows[name].values(), file=sys.stderr)
            jax.clear_caches()
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.to_string())
    return int((table["verdict"] != "ok").any())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
