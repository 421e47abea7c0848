"""How jmjax compiles and runs its JAX code."""

import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
R = TypeVar("R")

CPU_OPTIONS: dict[str, Any] = {
    # XLA's library for small reductions is up to ten times slower on them than its own loops.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # Keep our barriers, and do not split over threads loops that last microseconds.
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
    # The older code generator is as good on these loops, and takes a third less time.
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_parallel_codegen_split_count": 2,
}


class _OneBlasThread:
    """Our NumPy matrices are tiny: threads slow them, on a busy machine a hundredfold."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @functools.cached_property
    def _libraries(self) -> Any:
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


@functools.cache
def compiler_options() -> dict[str, Any]:
    """Those of our options that this device and this version of JAX know."""
    known = {}
    for name, value in CPU_OPTIONS.items() if jax.default_backend() == "cpu" else ():
        try:
            jax.jit(lambda x: x).lower(0.0).compile({name: value})
        except jax.errors.JaxRuntimeError:
            continue
        known[name] = value
    return known


def compiled(
    function: Callable[..., R], static: tuple[int, ...] = (), light: bool = False
) -> Callable[..., R]:
    """`jax.jit` with our options, for code that is never called under another transformation.

    `light` code touches no subject's data, and runs too briefly to repay any optimising.
    """

    @functools.cache
    def build() -> Callable[..., R]:
        options = compiler_options() | ({"xla_backend_optimization_level": 0} if light else {})
        return jax.jit(function, static_argnums=static, compiler_options=options)

    return lambda *args: build()(*args)
