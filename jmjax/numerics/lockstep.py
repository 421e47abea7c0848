"""Tasks that run side by side and have their calls to compiled code made as one batch.

Each task is ordinary sequential code in a thread of its own. When all are waiting on `batched`,
calls with the same key are evaluated together, which is what keeps an accelerator busy.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Request = TypeVar("Request")
Answer = TypeVar("Answer")

BATCH = 16
_current = threading.local()


def batched(
    key: Hashable, evaluate: Callable[[list[Request]], list[Answer]], request: Request
) -> Answer:
    """Evaluate a request, together with those of any other tasks in lockstep.

    Parameters
    ----------
    key
        Equal for the requests that one call of `evaluate` can answer.
    evaluate
        Gives an answer for each request in a list.
    request
        This task's.

    Returns
    -------
    object
        ``evaluate([request])[0]``.
    """
    group = getattr(_current, "group", None)
    if group is None:
        return evaluate([request])[0]
    return group.ask(key, evaluate, request)


def run_together(tasks: Sequence[Callable[[], Answer]]) -> list[Future[Answer]]:
    """Run tasks in lockstep, to their end.

    Parameters
    ----------
    tasks
        At most `BATCH` of them.

    Returns
    -------
    list of concurrent.futures.Future
        Each task's result, or its exception.
    """
    group = _Group(len(tasks))
    futures = [Future[Answer]() for _ in tasks]

    def run(task: Callable[[], Answer], future: Future[Answer]) -> None:
        _current.group = group
        try:
            future.set_result(task())
        except Exception as error:
            future.set_exception(error)
        finally:
            group.leave()

    pairs = zip(tasks, futures, strict=True)
    threads = [threading.Thread(target=run, args=pair, daemon=True) for pair in pairs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return futures


@dataclass
class _Batch(Generic[Request, Answer]):
    """The requests that wait under one key."""

    evaluate: Callable[[list[Request]], list[Answer]]
    requests: list[Request] = field(default_factory=list)
    futures: list[Future[Answer]] = field(default_factory=list)

    def serve(self) -> None:
        try:
            answers = self.evaluate(self.requests)
            pairs = list(zip(self.futures, answers, strict=True))
        except Exception as error:
            for future in self.futures:
                future.set_exception(error)
        else:
            for future, answer in pairs:
                future.set_result(answer)


class _Group:
    """Tasks in lockstep. The last one to wait or to end evaluates for all."""

    def __init__(self, n_running: int) -> None:
        self._n_running = n_running
        self._lock = threading.Lock()
        self._batches: dict[Hashable, _Batch] = {}

    def ask(
        self, key: Hashable, evaluate: Callable[[list[Request]], list[Answer]], request: Request
    ) -> Answer:
        future = Future[Answer]()
        with self._lock:
            batch = self._batches.setdefault(key, _Batch(evaluate))
            batch.requests.append(request)
            batch.futures.append(future)
            self._serve_if_all_wait()
        return future.result()

    def leave(self) -> None:
        with self._lock:
            self._n_running -= 1
            self._serve_if_all_wait()

    def _serve_if_all_wait(self) -> None:
        n_waiting = sum(len(batch.requests) for batch in self._batches.values())
        if n_waiting < self._n_running:
            return
        while self._batches:
            _, batch = self._batches.popitem()
            batch.serve()
