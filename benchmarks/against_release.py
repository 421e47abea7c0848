"""Each row of `benchmarks.speed`, here and in another checkout, turn about in one run.

    python -m benchmarks.against_release CHECKOUT [rounds] [part of a name ...]

Each figure is the least CPU time of the rounds, since other work on the machine only adds to it.
"""

import contextlib
import sys
from pathlib import Path

from benchmarks.speed import WORK
from benchmarks.timing import in_new_process, markdown

HERE = Path(__file__).parents[1]


def measure(checkout, name):
    command = [sys.executable, "-m", "benchmarks.speed", "--measure", name]
    with contextlib.chdir(checkout):
        return in_new_process(command, {"PYTHONPATH": str(checkout)})


def compare(release, name, rounds):
    theirs, ours = zip(*((measure(release, name), measure(HERE, name)) for _ in range(rounds)))  # noqa: B905
    row = {"Work": name}
    for label, key in (("Warm", "cpu"), ("Cold", "cold_cpu")):
        before, now = (min(run[key] for run in runs) for runs in (theirs, ours))
        row |= {f"{label}, release": before, f"{label}, now": now, f"{label} ratio": now / before}
    row["Answer, now minus release"] = f"{ours[0]['answer'] - theirs[0]['answer']:+.4f}"
    print(markdown([row]).splitlines()[-1], file=sys.stderr, flush=True)
    return row


def main(checkout, rounds=2, *chosen):
    names = [name for name in WORK if not chosen or any(part in name for part in chosen)]
    print(markdown([compare(Path(checkout).resolve(), name, int(rounds)) for name in names]))


if __name__ == "__main__":
    main(*sys.argv[1:])
