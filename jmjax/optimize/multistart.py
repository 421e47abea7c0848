"""Many starts, and the modes that they reach."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor

import numpy as np

from jmjax.optimize.objective import Criteria, Derivatives, Run
from jmjax.tasks import Failure, run_tasks, tasks_at_a_time

SAME_MODE = 0.02  # heights closer than this count as one mode, whatever the labels or signs
MANY = 20


def multistart(
    climb: Callable[[np.ndarray], Run],
    starts: Iterator[np.ndarray],
    most: int,
    unseen: float,
    executor: Executor | None = None,
) -> Iterator[Run]:
    """Climb from up to `most` starts, stopping early once more are unlikely to find a new mode.

    With w modes in n starts, modes not yet seen are expected to draw ``w (w + 1) / (n (n - 1))``
    of all starts (Boender and Rinnooy Kan, 1987); the search stops when that is under `unseen`.
    It also stops when the best mode has drawn half of many starts. With `unseen` 0, it never does.
    """
    runs: list[Run] = []
    starts = itertools.islice(starts, most)
    while batch := list(itertools.islice(starts, tasks_at_a_time(executor))):
        for start, run in zip(batch, run_tasks(climb, batch, executor), strict=True):
            if isinstance(run, Failure):
                nowhere = Derivatives(np.nan, start * np.nan)
                run = Run(start, nowhere, 0, Criteria(np.inf, np.inf, np.inf), run.reason)
            runs.append(run)
            yield run
            reached = [x for x in runs if x.failure is None]
            found = modes(reached)
            n, w = len(reached), len(found)
            dominant = unseen and n >= MANY and 2 * len(found[0]) >= n
            if dominant or (w and w * (w + 1) <= unseen * n * (n - 1)):
                return


def modes(runs: Sequence[Run]) -> list[list[int]]:
    """The runs' numbers, grouped by the height reached, from the highest."""
    groups: list[list[int]] = []
    for i in sorted(range(len(runs)), key=lambda i: -runs[i].value):
        if groups and runs[groups[-1][0]].value - runs[i].value < SAME_MODE:
            groups[-1].append(i)
        else:
            groups.append([i])
    return groups
