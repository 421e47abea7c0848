"""Using whatever devices JAX has: block sizes that suit them, and subjects sharded across them."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")  # arrays, nested in records and tuples

ACCELERATOR_FACTOR = 64  # an accelerator's blocks are at most this many times a CPU's
SLOTS_PER_SUBJECT = 16  # more visits than most subjects have
BY_SUBJECT = PartitionSpec("subjects")
ON_EVERY_DEVICE = PartitionSpec()


def is_accelerator() -> bool:
    """Where JAX computes.

    Returns
    -------
    bool
        True on a GPU or the like.
    """
    return jax.default_backend() != "cpu"


def block_slots(cpu_slots: int, n_subjects: int) -> int:
    """Size the blocks. A CPU wants them in its cache; an accelerator, as few as its memory allows.

    Parameters
    ----------
    cpu_slots
        The size that suits a CPU.
    n_subjects
        In the cohort.

    Returns
    -------
    int
        The places for visits in a block.
    """
    if not is_accelerator():
        return cpu_slots
    per_device = n_subjects // jax.local_device_count()
    next_power_of_two = 2 ** per_device.bit_length()
    enough = SLOTS_PER_SUBJECT * next_power_of_two
    most = ACCELERATOR_FACTOR * cpu_slots
    return max(cpu_slots, min(most, enough))


def dealt(stacked: Tree) -> list[Tree]:
    """Deal blocks into rounds.

    Parameters
    ----------
    stacked
        Arrays with the blocks on their first axis.

    Returns
    -------
    list
        The same arrays for each round, which has one block for every device.
    """
    n_devices = jax.local_device_count()
    leaves, layout = jax.tree.flatten(stacked)
    n_blocks = len(leaves[0])
    return [
        jax.tree.unflatten(layout, [leaf[first : first + n_devices] for leaf in leaves])
        for first in range(0, n_blocks, n_devices)
    ]


def placed(rounds: list[Tree]) -> list[Tree]:
    """Put each block on its own device.

    Parameters
    ----------
    rounds
        From `dealt`.

    Returns
    -------
    list
        The same rounds, as JAX's arrays.
    """
    if jax.local_device_count() == 1:
        return jax.device_put(rounds)
    return jax.device_put(rounds, NamedSharding(_mesh(), BY_SUBJECT))


def on_each_device(
    function: Callable[..., Tree], shared: Sequence[object], own: Sequence[object]
) -> Tree:
    """Evaluate ``function(*shared, *own)`` on one round.

    Parameters
    ----------
    function
        Of one block.
    shared
        The arguments that every device gets whole.
    own
        Those with the devices on their first axis.

    Returns
    -------
    object
        The function's arrays, with the devices on their first axis.
    """

    def on_one_device(shared: Sequence[object], own: Sequence[object]) -> Tree:
        block = jax.tree.map(lambda array: array[0], own)
        result = function(*shared, *block)
        return jax.tree.map(lambda array: array[None], result)

    if jax.local_device_count() == 1:
        return on_one_device(shared, own)
    sharded = jax.shard_map(
        on_one_device,
        mesh=_mesh(),
        in_specs=(ON_EVERY_DEVICE, BY_SUBJECT),
        out_specs=BY_SUBJECT,
        check_vma=False,
    )
    return sharded(shared, own)


@functools.cache
def _mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), ("subjects",))
