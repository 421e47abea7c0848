"""How jmjax compiles and runs its JAX code."""

import functools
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
}


def in_float64(function: Callable[P, R]) -> Callable[P, R]:
    """Run an entry point in float64, leaving the user's own JAX setting alone."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64(True):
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


def compiled(function: Callable[..., R], static: tuple[int, ...] = ()) -> Callable[..., R]:
    """`jax.jit` with our options, for code that is never called under another transformation."""

    @functools.cache
    def build() -> Callable[..., R]:
        return jax.jit(function, static_argnums=static, compiler_options=compiler_options())

    return lambda *args: build()(*args)
