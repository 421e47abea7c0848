"""Independent tasks, run here or on any executor, where one that fails loses no other."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar

from jmjax.numerics import devices, lockstep
from jmjax.numerics.compiling import numerical

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Failure:
    """What stands in for the result of a task that raised."""

    reason: str


def run_tasks(
    function: Callable[[T], R], items: Iterable[T], executor: Executor | None = None
) -> Iterator[R | Failure]:
    """Each item's result, in order. On an accelerator, neighbours' evaluations are batched."""
    tasks = (functools.partial(_call, function, item) for item in items)
    if executor is not None:
        results: Iterable[Any] = [executor.submit(_call, *task.args).result for task in tasks]
    elif devices.is_accelerator():
        groups = iter(lambda: list(itertools.islice(tasks, lockstep.BATCH)), [])
        results = (future.result for group in groups for future in lockstep.run_together(group))
    else:
        results = tasks
    for result in results:
        try:
            yield result()
        except Exception as error:
            yield Failure(f"{type(error).__name__}: {error}")


@numerical  # the setting belongs to a thread, so each worker needs it
def _call(function: Callable[[T], R], item: T) -> R:
    return function(item)


def tasks_at_a_time(executor: Executor | None) -> int:
    """How many tasks are worth starting before it is known whether all are needed."""
    return lockstep.BATCH if executor or devices.is_accelerator() else 1


def progress_bar(
    total: int, unit: str, show: bool | None, items: Iterable[Any] | None = None
) -> Any:
    """A bar: always, never, or (None) on a terminal or notebook once the work takes a while."""
    from tqdm import tqdm

    in_notebook = "ipykernel" in sys.modules
    disable = not (in_notebook or sys.stderr.isatty() if show is None else show)
    return tqdm(items, total=total, unit=unit, leave=False, delay=0 if show else 3, disable=disable)
