"""Time and memory as subjects and visits grow, on whatever device JAX has.

    python -m benchmarks.scaling            # sizes up to 500,000 subjects
    python -m benchmarks.scaling devices    # 100,000 subjects on the CPU and on the default device

Each size is fitted from one start in a new process. Compiling is timed apart, and left out.
"""

import json
import sys
import warnings

import jax
import numpy as np

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from benchmarks.timing import in_new_process, markdown, peak_mib, timed

MODELS = ("classes", "change point")
SIZES = ((5_000, 5), (50_000, 5), (500_000, 5), (5_000, 50))


def measure(name, subjects, visits):
    warnings.simplefilter("ignore", jm.FitWarning)
    case, compiling = SCENARIOS[name], []
    cohort = case.draw(0, int(subjects), schedule=np.linspace(0, 12, int(visits)), dropout=0.0)
    jax.monitoring.register_event_duration_secs_listener(
        lambda _, seconds, **__: compiling.append(seconds)
    )
    fit, cpu, wall = timed(lambda: jm.fit(case.model, cohort, starts=1))
    if cpu < 60:  # a second fit measures warm time directly
        compiling.clear()
        fit, cpu, wall = timed(lambda: jm.fit(case.model, cohort, starts=1))
    result = {
        "converged": fit.converged,
        "values": [fit.loglik, *fit.params],
        "device": jax.default_backend(),
    }
    print(
        json.dumps(
            result
            | {"peak_mib": peak_mib(), "cpu": cpu - sum(compiling), "wall": wall - sum(compiling)}
        )
    )


def row(name, subjects, visits, environment=None):
    command = [sys.executable, "-m", __spec__.name, "measure", name, str(subjects), str(visits)]
    found = in_new_process(command, environment)
    shown = {
        "Model": name,
        "Subjects": f"{subjects:,}",
        "Visits due": visits,
        "Device": found["device"],
    }
    shown |= {
        "CPU s": found["cpu"],
        "Wall s": found["wall"],
        "MiB": found["peak_mib"],
        "Converged": found["converged"],
    }
    print(markdown([shown]).splitlines()[-1], file=sys.stderr, flush=True)
    return shown, np.array(found["values"])


def devices():
    if jax.default_backend() == "cpu":
        sys.exit("JAX has no accelerator here, so there is nothing to compare with the CPU.")
    for name in MODELS:
        (on_cpu, expected), (other, found) = (
            row(name, 100_000, 5, x)
            for x in ({"JAX_PLATFORMS": "cpu"}, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
        )
        print(markdown([on_cpu, other]))
        ratio, gap = on_cpu["Wall s"] / other["Wall s"], np.abs(found / expected - 1).max()
        print(f"{ratio:.1f} times faster; largest relative gap {gap:.1g}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        measure(*sys.argv[2:])
    elif sys.argv[1:] == ["devices"]:
        devices()
    else:
        print(markdown([row(name, *size)[0] for name in MODELS for size in SIZES]))
