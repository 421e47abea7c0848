"""Using whatever devices JAX has: block sizes that suit them, and subjects sharded across them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

ACCELERATOR_FACTOR = 64
SUBJECTS = PartitionSpec("subjects")


def is_accelerator() -> bool:
    """Whether JAX computes on a GPU or the like."""
    return jax.default_backend() != "cpu"


def block_slots(cpu_slots: int, n_subjects: int) -> int:
    """A CPU wants blocks that stay in its cache; an accelerator, as few as its memory allows."""
    if not is_accelerator():
        return cpu_slots
    enough = 16 * 2 ** int(n_subjects / jax.local_device_count()).bit_length()
    return max(cpu_slots, min(ACCELERATOR_FACTOR * cpu_slots, enough))


@functools.cache
def _mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), ("subjects",))


def dealt(stacked: Any) -> list[Any]:
    """Stacked blocks in rounds, each with one block for every device."""
    count, (leaves, layout) = jax.local_device_count(), jax.tree.flatten(stacked)
    return [
        jax.tree.unflatten(layout, [leaf[first : first + count] for leaf in leaves])
        for first in range(0, len(leaves[0]), count)
    ]


def placed(rounds: list[Any]) -> list[Any]:
    """Rounds of blocks, each block on its own device."""
    several = jax.local_device_count() > 1
    return jax.device_put(rounds, NamedSharding(_mesh(), SUBJECTS) if several else None)


def on_each_device(function: Callable[..., Any], shared: Any, own: Any) -> Any:
    """``function(*shared, *own)`` on one round; `own` and the result have the device axis first."""

    def local(shared: Any, own: Any) -> Any:
        result = function(*shared, *jax.tree.map(lambda x: x[0], own))
        return jax.tree.map(lambda x: x[None], result)

    if jax.local_device_count() == 1:
        return local(shared, own)
    specs = (PartitionSpec(), SUBJECTS)
    return jax.shard_map(local, mesh=_mesh(), in_specs=specs, out_specs=SUBJECTS, check_vma=False)(
        shared, own
    )
