"""Whether the models that no peer has recover their truth, with intervals that cover.

    python -m benchmarks.recovery [replicates] [part of a name ...]

Each fit starts at the truth, so this tests the likelihood and its standard errors, not the search.
"""

import sys
import warnings

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from benchmarks.timing import markdown


def main(replicates=100, *chosen):
    warnings.simplefilter("ignore", jm.FitWarning)
    rows = []
    for name, case in SCENARIOS.items():
        if chosen and not any(x in name for x in chosen):
            continue
        study = jm.simulation_study(
            case.model, case.draw, case.truth, int(replicates), init=case.truth
        )
        table = study.summary()
        print(name, study, sep="\n", flush=True)
        rows.append(
            {
                "Model": name,
                "Subjects": case.subjects,
                "Converged": f"{len(study.estimates)} of {replicates}",
                "Largest bias / SD": (table["bias"] / table["sd"]).abs().max(),
                "Mean coverage %": 100 * table["coverage"].mean(),
                "Range %": "{:.0f}-{:.0f}".format(*100 * table["coverage"].agg(["min", "max"])),
            }
        )
    print(markdown(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
