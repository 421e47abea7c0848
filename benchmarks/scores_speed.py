"""The speed of discrete scores and serial correlation: beside lcmm, on Paquid, and by visits.

    python -m benchmarks.scores_speed [lcmm] [paquid] [visits]

Each row is a new process. Cold includes imports and compiling; warm is the least of further calls.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd

import jmjax as jm
from benchmarks import peers
from benchmarks.timing import in_new_process, markdown, peak_mib, timed
from jmjax.links import Beta, Censored, Ordinal, Rounded

ONSET = {"onset": jm.hazards.Weibull("male")}
QUADRATIC = {"by_class": "t + I(t^2)", "random": "t + I(t^2)", "classes": 2, "hazards": ONSET}


def paquid():
    return jm.datasets.paquid().assign(t=lambda table: (table["age"] - 65) / 10)


def with_dementia(table):
    outcome = jm.RightCensored("agedem", "dem", "age_init")
    return jm.Cohort(table, id="ID", time="age", outcome=outcome)


def with_ist():
    return paquid().query("agedem > age_init and age <= agedem").dropna(subset="IST")


def ordinal_case():
    model = jm.LatentClassModel({"HIER": Ordinal()}, classes=2, by_class="t", random="t")
    return model, jm.Cohort(paquid(), id="ID", time="t"), {"starts": 1}


def serial_case():
    model = jm.LatentClassModel(
        "IST", classes=2, by_class="t", common="CEP", hazards=ONSET, serial="autoregressive"
    )
    return model, with_dementia(with_ist()), {"starts": 1}


def lcmm_from_one_class(table, call, mixture):
    work = f'm1 <- {call}, subject="ID", data=d, verbose=FALSE)'
    work += f'; m <- {call}, {mixture}, ng=2, B=m1, subject="ID", data=d, verbose=FALSE)'
    return peers.run("lcmm", table, work + "; answer <- m$loglik")


PEERS = {
    "HIER, ordinal, two classes": lambda: lcmm_from_one_class(
        paquid(), 'lcmm(HIER ~ t, random=~t, link="thresholds"', "mixture=~t"
    ),
    "IST, autoregressive, two classes, dementia": lambda: lcmm_from_one_class(
        with_ist(),
        "Jointlcmm(IST ~ t + CEP, random=~1, cor=AR(t), hazard='Weibull', "
        "survival=Surv(age_init, agedem, dem) ~ male",
        "mixture=~t",
    ),
}
PAQUID = {
    "MMSE, Rounded(Beta)": jm.LatentClassModel({"MMSE": Rounded(Beta(0, 30))}, **QUADRATIC),
    "MMSE, Censored": jm.LatentClassModel("MMSE", **QUADRATIC),
    "IST and HIER": jm.LatentClassModel(["IST", "HIER"], **QUADRATIC),
    "change point of MMSE, Censored": jm.ChangePointModel("MMSE", degree=2, origin=65, unit=10),
}
BY_VISITS = {
    "Ordinal": {"markers": {"level": Ordinal()}},
    "Censored": {"markers": {"capped": Censored(high=1)}},
    "Brownian": {"markers": "y", "serial": "brownian"},
    "autoregressive": {"markers": "y", "serial": "autoregressive"},
}
VISITS = (10, 100)


def many_visits(name, n_visits, n_subjects=2000):
    random = np.random.default_rng(0)
    shape, times = (n_subjects, n_visits), np.linspace(0, 1, n_visits)
    y = random.normal(size=(n_subjects, 1)) + random.normal(-1, 0.7, (n_subjects, 1)) * times
    y = y + 0.7 * random.normal(size=shape)
    if "serial" in BY_VISITS[name]:
        decay = np.exp(-3 * abs(times - times[:, None]))
        y = y + random.multivariate_normal(0 * times, decay, n_subjects)
    table = pd.DataFrame(
        {
            "id": np.arange(n_subjects).repeat(n_visits),
            "t": np.tile(times, n_subjects),
            "y": y.ravel(),
        }
    )
    table = table.assign(level=np.digitize(table["y"], [-1, 0, 1]), capped=table["y"].clip(upper=1))
    model = jm.LatentClassModel(**BY_VISITS[name], common="t", random="t")
    return model, jm.Cohort(table, id="id", time="t"), {"starts": 1}


def case(name, n_visits=None):
    if name in PAQUID:
        return PAQUID[name], with_dementia(paquid()), {}
    if name in BY_VISITS:
        return many_visits(name, int(n_visits))
    return ordinal_case() if name.startswith("HIER") else serial_case()


def measure(*arguments):
    imports = time.process_time()
    warnings.simplefilter("ignore", jm.FitWarning)
    model, cohort, options = case(*arguments)

    def work():
        fit = jm.fit(model, cohort, **options)
        fit.summary()
        return fit

    fit, cold, _ = timed(work)
    warm = [timed(work)[1]]
    while len(warm) < 5 and sum(warm) < 5:
        warm.append(timed(work)[1])
    found = {"answer": fit.loglik, "converged": fit.converged, "starts": len(fit.starts)}
    print(json.dumps(found | {"cold": imports + cold, "warm": min(warm), "mib": peak_mib()}))


def row(name, *more):
    ours = in_new_process([sys.executable, "-m", __spec__.name, "--measure", name, *map(str, more)])
    assert ours["converged"], name
    return {
        "Fit": name,
        "Starts": ours["starts"],
        "Log-likelihood": f"{ours['answer']:.3f}",
        "Warm CPU s": ours["warm"],
        "Cold CPU s": ours["cold"],
        "MiB": ours["mib"],
    }


def beside_lcmm(name):
    ours, theirs = row(name), PEERS[name]()
    if theirs is None:
        return ours | {"lcmm's CPU s": "not installed"}
    return ours | {
        "lcmm's log-likelihood": f"{theirs['answer']:.3f}",
        "lcmm's CPU s": theirs["cpu"],
        "Warm ratio": theirs["cpu"] / ours["Warm CPU s"],
        "Cold ratio": theirs["process_cpu"] / ours["Cold CPU s"],
    }


def by_visits(name):
    few, many = (row(name, count)["Warm CPU s"] for count in VISITS)
    columns = (f"{count} visits, CPU s" for count in VISITS)
    return {"Scores": name, **dict(zip(columns, (few, many), strict=True)), "Ratio": many / few}


def main(*chosen):
    if chosen[:1] == ("--measure",):
        return measure(*chosen[1:])
    parts = {
        "lcmm": (beside_lcmm, PEERS),
        "paquid": (row, PAQUID),
        "visits": (by_visits, BY_VISITS),
    }
    for part in chosen or parts:
        function, names = parts[part]
        print(markdown([function(name) for name in names]), end="\n\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
