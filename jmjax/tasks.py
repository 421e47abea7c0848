"""Independent tasks, run here or on any executor, where one that fails loses no other."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from jmjax.numerics import devices, lockstep
from jmjax.numerics.compiling import numerical

if TYPE_CHECKING:
    from tqdm import tqdm

Item = TypeVar("Item")
Value = TypeVar("Value")

SECONDS_BEFORE_BAR = 3  # quicker work needs no progress bar


@dataclass(frozen=True)
class Failure:
    """What stands in for the result of a task that raised.

    Attributes
    ----------
    reason
        The error's type and message.
    """

    reason: str


def run_tasks(
    function: Callable[[Item], Value], items: Iterable[Item], executor: Executor | None = None
) -> Iterator[Value | Failure]:
    """Apply a function to each item. On an accelerator, neighbours' evaluations are batched.

    Parameters
    ----------
    function, items
        The task, and what to do it on.
    executor
        Where to run the tasks. By default, in this process.

    Yields
    ------
    object
        Each item's result, in order, or a `Failure` if its task raised.
    """
    tasks = (functools.partial(_call, function, item) for item in items)

    # Calling one of these gives a task's result, or raises its error.
    pending: Iterable[Callable[[], Value]]
    if executor is not None:
        pending = [executor.submit(_call, function, item).result for item in items]
    elif devices.is_accelerator():
        pending = _in_lockstep(tasks)
    else:
        pending = tasks

    for get_result in pending:
        try:
            yield get_result()
        except Exception as error:
            yield Failure(f"{type(error).__name__}: {error}")


@numerical  # the setting belongs to a thread, so each worker needs it
def _call(function: Callable[[Item], Value], item: Item) -> Value:
    return function(item)


def _in_lockstep(tasks: Iterator[Callable[[], Value]]) -> Iterator[Callable[[], Value]]:
    while True:
        batch = list(itertools.islice(tasks, lockstep.BATCH))
        if not batch:
            return
        for future in lockstep.run_together(batch):
            yield future.result


def tasks_at_a_time(executor: Executor | None) -> int:
    """How many tasks are worth starting before it is known whether all are needed.

    Parameters
    ----------
    executor
        As in `run_tasks`.

    Returns
    -------
    int
        1, unless tasks can run side by side.
    """
    return lockstep.BATCH if executor or devices.is_accelerator() else 1


def progress_bar(
    total: int, unit: str, show: bool | None, items: Iterable[object] | None = None
) -> "tqdm":
    """A progress bar, which clears itself at the end.

    Parameters
    ----------
    total, unit
        How many things there are to do, and the name of one.
    show
        True for always, False for never, and None for on a terminal or in a notebook, once the
        work has taken a while.
    items
        What to count. Without them, call the bar's ``update``.

    Returns
    -------
    tqdm.tqdm
        The bar. Iterating over it gives the items.
    """
    from tqdm import tqdm

    delay = 0 if show else SECONDS_BEFORE_BAR
    if show is None:
        in_notebook = "ipykernel" in sys.modules
        show = in_notebook or sys.stderr.isatty()
    return tqdm(items, total=total, unit=unit, leave=False, delay=delay, disable=not show)
