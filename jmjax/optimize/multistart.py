"""Many starts, and the modes that they reach."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor

import numpy as np

from jmjax.optimize.objective import NOT_MEASURED, Derivatives, Run
from jmjax.tasks import Failure, run_tasks, tasks_at_a_time

SAME_MODE = 0.02  # heights closer than this count as one mode, whatever the labels or signs
MANY_STARTS = 20  # enough to trust a mode that half of them reach


def multistart(
    climb: Callable[[np.ndarray], Run],
    starts: Iterator[np.ndarray],
    most: int,
    unseen: float,
    executor: Executor | None = None,
) -> Iterator[Run]:
    """Climb from one start after another, until more are unlikely to find a new mode.

    With w modes in n starts, modes not yet seen are expected to draw ``w (w + 1) / (n (n - 1))``
    of all starts (Boender and Rinnooy Kan, 1987). The search also stops when the best mode has
    drawn half of many starts.

    Parameters
    ----------
    climb
        Takes a start to where it ends.
    starts
        The starting points, perhaps without end.
    most
        How many of them to use at most.
    unseen
        The share of unseen modes at which to stop. With 0, the search never stops early.
    executor
        Where to climb. The runs are the same without it.

    Yields
    ------
    Run
        One for each start, in order. A climb that raised gives a run that failed.
    """
    runs: list[Run] = []
    starts = itertools.islice(starts, most)
    while True:
        batch = list(itertools.islice(starts, tasks_at_a_time(executor)))
        if not batch:
            return
        for start, result in zip(batch, run_tasks(climb, batch, executor), strict=True):
            run = _failed_run(start, result.reason) if isinstance(result, Failure) else result
            runs.append(run)
            yield run
            if _has_seen_enough(runs, unseen):
                return


def modes(runs: Sequence[Run]) -> list[list[int]]:
    """Group runs by the height that they reached.

    Parameters
    ----------
    runs
        In any order.

    Returns
    -------
    list of list of int
        For each mode, from the highest, its runs' places in `runs`, from the highest.
    """
    heights = [run.value for run in runs]
    groups: list[list[int]] = []
    top_of_group = np.inf
    for place in sorted(range(len(runs)), key=lambda place: -heights[place]):
        if top_of_group - heights[place] < SAME_MODE:
            groups[-1].append(place)
        else:
            groups.append([place])
            top_of_group = heights[place]
    return groups


def _failed_run(start: np.ndarray, reason: str) -> Run:
    unknown = Derivatives(value=np.nan, gradient=start * np.nan)
    return Run(start, unknown, iterations=0, criteria=NOT_MEASURED, failure=reason)


def _has_seen_enough(runs: list[Run], unseen: float) -> bool:
    converged = [run for run in runs if run.failure is None]
    if not converged or not unseen:
        return False
    groups = modes(converged)
    n_starts = len(converged)
    n_modes = len(groups)
    best_dominates = n_starts >= MANY_STARTS and 2 * len(groups[0]) >= n_starts
    few_are_unseen = n_modes * (n_modes + 1) <= unseen * n_starts * (n_starts - 1)
    return best_dominates or few_are_unseen
