"""Compiling by structure, with XLA's options for our small loops, and in bounded memory."""

import functools
from collections.abc import Callable, Hashable
from typing import ParamSpec, TypeVar, cast

import jax

from jmjax.numerics.arrays import PyTree

P = ParamSpec("P")
R = TypeVar("R")

MOST_COMPILED = 256  # functions of some structure, each of which holds a few MiB
CPU_OPTIONS: dict[str, str | bool | int] = {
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


@functools.cache
def compiler_options() -> dict[str, str | bool | int]:
    """Those of our options that this device and this version of JAX know."""
    known: dict[str, str | bool | int] = {}
    for name, value in CPU_OPTIONS.items() if jax.default_backend() == "cpu" else ():
        try:
            jax.jit(lambda x: x).lower(0.0).compile(cast(dict, {name: value}))
        except jax.errors.JaxRuntimeError:
            continue
        known[name] = value
    return known


def compiled(function: Callable[P, R], n_static: int = 0, is_light: bool = False) -> Callable[P, R]:
    """`jax.jit` with our options, for code that is never called under another transformation.

    Parameters
    ----------
    function
        Its first `n_static` arguments are fixed in the code. The next is a pytree whose layout
        says which model this is, such as a `Structure` or a parameter map.
    is_light
        Whether it touches no subject's data, and so runs too briefly to repay any optimising.
    """

    def call(*arguments: PyTree) -> R:
        static, traced = arguments[:n_static], arguments[n_static:]
        model = jax.tree.structure(traced[0])
        return _jitted(function, static, model, is_light)(*traced)

    return cast(Callable[P, R], call)


@functools.lru_cache(maxsize=MOST_COMPILED)
def _jitted(
    function: Callable[..., R], static: tuple[Hashable, ...], model: Hashable, is_light: bool
) -> Callable[..., R]:
    """JAX keeps a function's code for as long as the function lives, so each model gets its own."""

    def own(*traced: PyTree) -> R:
        return function(*static, *traced)

    own.__name__ = function.__name__  # for profiles and logs
    options = compiler_options() | ({"xla_backend_optimization_level": 0} if is_light else {})
    return jax.jit(own, compiler_options=options)
