"""Ours beside each peer in one run, checking that both reach the same answer.

    python -m benchmarks.speed [part of a name ...]

With no names, it writes docs/figures/speed.md and speed.png. Cold is a new process, imports and
compiling included and no compilation cache; warm is the median of three more calls in it.
"""

import json
import statistics
import sys
import time
import warnings
from pathlib import Path

import jmjax as jm
from benchmarks import peers
from benchmarks.timing import in_new_process, markdown, peak_mib, timed
from jmjax.datasets import PAPER_MODEL, paper_cohort
from tests import references

LANDMARKS, DRAWS = [75, 77.5, 80, 82.5, 85], 200
FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def fitted(model, cohort, **options):
    fit = jm.fit(model, cohort, **options)
    fit.summary()
    return fit.loglik


def changepoint():
    cohort = paper_cohort(seed=1)
    return lambda: fitted(PAPER_MODEL, cohort, starts=1)


def changepoint_peer():
    """The paper's algorithm, from the same crude start, with its compiling left out."""
    try:
        from benchmarks import paper_algorithm
    except ImportError:
        return None
    cohort = paper_cohort(seed=1)
    start = paper_algorithm.from_named(jm.likelihood(PAPER_MODEL, cohort).unpack([0.0] * 22))
    function = paper_algorithm.prepare(cohort)
    function(start)
    found, cpu, wall = timed(lambda: paper_algorithm.marquardt(function, start))
    # Its own log-likelihood carries the 50-node rule's error, so judge its estimates accurately.
    answer = jm.fit(PAPER_MODEL, cohort, fixed=paper_algorithm.to_named(found[0])).loglik
    return {"cpu": cpu, "wall": wall, "process_cpu": cpu, "answer": answer}


def reference(name, from_truth=False, **options):
    def prepare():
        case = references.load(name)
        start = {"init": case.truth} if from_truth else {}
        return lambda: fitted(case.model, case.cohort, **start, **options)

    return prepare


def risks():
    case = references.load("lcmm/weibull_G2")
    fit, once = jm.fit(case.model, case.cohort, init=case.params), case.cohort
    visits = once.resample([*range(len(once))] * 2).visits
    # Given the outcome, we would leave out those already ill, whom lcmm keeps.
    visits = visits.drop(columns=[once.columns.outcome.end, once.columns.outcome.status])

    def work():
        table = jm.predictions.risk(fit, visits, LANDMARKS, 5)
        return table["risk"][table["n_scores"] > 0].mean()  # lcmm gives the others none

    return work


def on_case(call, name, *arguments):
    return lambda: call(references.load(name), *arguments)


G3, IDM, LARGE = "lcmm/weibull_G3", "smoothhazard/idm_weibull", "illness_death/paquid_size"
RECORDED = {"cpu": 716.0, "process_cpu": 716.0, "answer": -39748.309}
WORK = {  # ours, the peer's name, and the peer
    "change point, 2,960 subjects": (changepoint, "the paper's algorithm", changepoint_peer),
    "weibull_G3, 30 starts": (
        reference(G3, starts=30),
        "lcmm gridsearch",
        on_case(peers.lcmm_gridsearch, G3),
    ),
    "illness-death, Paq1000": (
        reference(IDM, starts=1),
        "SmoothHazard",
        on_case(peers.smoothhazard_fit, IDM),
    ),
    "paquid_size, from the truth": (
        reference(LARGE, True),
        "the authors' program, recorded",
        lambda: RECORDED,
    ),
    "risks, 992 subjects": (
        risks,
        f"lcmm dynpred, {DRAWS} draws",
        on_case(peers.lcmm_dynpred, "lcmm/weibull_G2", 2, LANDMARKS, DRAWS),
    ),
    **{
        name.removeprefix("lcmm/"): (
            reference(name, starts=1),
            "lcmm",
            on_case(peers.lcmm_fit, name),
        )
        for name in references.LCMM
    },
}


def measure(name):
    """In the new process: time the work, leaving out the making of its data."""
    imports = time.process_time()
    warnings.simplefilter("ignore", jm.FitWarning)
    work = WORK[name][0]()
    answer, cpu, wall = timed(work)
    warm = [timed(work)[1:] for _ in range(3)]
    medians = dict(
        zip(("cpu", "wall"), map(statistics.median, zip(*warm, strict=True)), strict=True)
    )
    print(
        json.dumps(
            {
                "answer": answer,
                "peak_mib": peak_mib(),
                "cold_cpu": imports + cpu,
                "cold_wall": imports + wall,
                **medians,
            }
        )
    )


def compare(name):
    _, peer_name, peer = WORK[name]
    ours, theirs = in_new_process([sys.executable, "-m", __spec__.name, "--measure", name]), peer()
    row = {
        "Work": name,
        "Peer": peer_name if theirs else f"{peer_name}: not installed",
        "Warm CPU s": ours["cpu"],
        "Warm wall s": ours["wall"],
        "Cold CPU s": ours["cold_cpu"],
        "Cold wall s": ours["cold_wall"],
        "MiB": ours["peak_mib"],
    }
    if theirs:
        # The peer's own start-up counts against it when cold, unless that includes fitting a model.
        cold = theirs["cpu"] if name.startswith("risks") else theirs["process_cpu"]
        row |= {
            "Peer CPU s": theirs["cpu"],
            "Peer wall s": theirs.get("wall", ""),
            "Peer MiB": theirs.get("peak_mib", ""),
            "Warm ratio": theirs["cpu"] / ours["cpu"],
            "Cold ratio": cold / ours["cold_cpu"],
            "Ours minus peer": f"{ours['answer'] - theirs['answer']:+.3f}",
        }
    print(markdown([row]).splitlines()[-1], flush=True)
    return row


def draw(rows):
    import matplotlib.pyplot as plt

    rows = [row for row in rows if "Warm ratio" in row][::-1]
    figure, ax = plt.subplots(figsize=(7.5, 1.2 + 0.26 * len(rows)), layout="constrained")
    names = [row["Work"] for row in rows]
    ax.plot([row["Warm ratio"] for row in rows], names, "o", color="#0072B2", label="warm")
    ax.plot(
        [row["Cold ratio"] for row in rows],
        names,
        "s",
        color="#D55E00",
        fillstyle="none",
        label="cold",
    )
    ax.axvline(1, color="0.4", linewidth=0.8)
    ax.set(xscale="log", xlabel="The peer's CPU time over ours")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(color="0.92")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(FIGURES / "speed.png", dpi=110)


def main(*chosen):
    if chosen[:1] == ("--measure",):
        return measure(chosen[1])
    rows = [compare(name) for name in WORK if not chosen or any(x in name for x in chosen)]
    if not chosen:
        FIGURES.mkdir(parents=True, exist_ok=True)
        (FIGURES / "speed.md").write_text(markdown(rows) + "\n")
        draw(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
