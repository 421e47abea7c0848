"""Tasks that run side by side and have their calls to compiled code made as one batch.

Each task is ordinary sequential code in a thread of its own. When all are waiting on `batched`,
calls with the same key are evaluated together, which is what keeps an accelerator busy.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Any

BATCH = 16
_current = threading.local()


def batched(key: Hashable, evaluate: Callable[[list[Any]], list[Any]], request: Any) -> Any:
    """``evaluate([request])[0]``, together with any other tasks' requests under this key."""
    group = getattr(_current, "group", None)
    return evaluate([request])[0] if group is None else group.ask(key, evaluate, request)


def run_together(tasks: Sequence[Callable[[], Any]]) -> list[Future]:
    """Run up to `BATCH` tasks in lockstep, to their end."""
    group, futures = _Group(len(tasks)), [Future[Any]() for _ in tasks]

    def run(task: Callable[[], Any], future: Future) -> None:
        _current.group = group
        _settle([future], lambda: [task()])
        group.leave()

    pairs = zip(tasks, futures, strict=True)
    threads = [threading.Thread(target=run, args=pair, daemon=True) for pair in pairs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return futures


class _Group:
    def __init__(self, running: int) -> None:
        self._running, self._lock = running, threading.Lock()
        self._waiting: dict[Hashable, list[tuple[Any, Any, Future]]] = {}

    def ask(self, key: Hashable, evaluate: Any, request: Any) -> Any:
        future: Future = Future()
        with self._lock:
            self._waiting.setdefault(key, []).append((evaluate, request, future))
            self._serve_if_all_wait()
        return future.result()

    def leave(self) -> None:
        with self._lock:
            self._running -= 1
            self._serve_if_all_wait()

    def _serve_if_all_wait(self) -> None:
        if sum(map(len, self._waiting.values())) < self._running:
            return
        while self._waiting:
            (evaluate, *_), requests, futures = zip(*self._waiting.popitem()[1], strict=True)
            _settle(futures, evaluate, list(requests))


def _settle(futures: Sequence[Future], function: Callable[..., list[Any]], *arguments: Any) -> None:
    try:
        for future, result in zip(futures, function(*arguments), strict=True):
            future.set_result(result)
    except Exception as error:
        for future in futures:
            future.set_exception(error)
