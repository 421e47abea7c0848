"""The settings under which jmjax runs its numerical code."""

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import jax

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
R = TypeVar("R")


class _OneBlasThread:
    """Our NumPy matrices are tiny: threads slow them, on a busy machine a hundredfold."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @functools.cached_property
    def _libraries(self) -> "ThreadpoolController":
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


_ONE_BLAS_THREAD = _OneBlasThread()


def numerical(function: Callable[P, R]) -> Callable[P, R]:
    """Run an entry point in float64 and on one BLAS thread, then put the user's settings back."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64(True), _ONE_BLAS_THREAD:
            return function(*args, **kwargs)

    return wrapped
