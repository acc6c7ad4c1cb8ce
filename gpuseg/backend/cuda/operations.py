"""Operations that are one launch of the kernel that has their name, and their launch layouts."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from types import SimpleNamespace
from typing import Any

from gpuseg.backend.cuda.launch import Extent, Kernel, count_blocks, get_constant
from gpuseg.backend.protocol.device import Array

# The grid, the block, and sizes that the kernel may take.
type Launch = tuple[Extent, Extent, dict[str, Any]]
# Each is given the operation's arguments as attributes.
type Layout = Callable[[Any], Launch]
type Derivation = Callable[[Any], dict[str, Any]]

# Four blocks for each of the 132 multiprocessors of an H100. Every block pays to set up its shared
# memory and to add it to the global totals, so more would be slower.
_RESIDENT_BLOCKS = 528
# A block's 32-bit sums of 8-bit values cannot overflow below this many pixels.
_MAX_BLOCK_PIXELS = 1 << 23


def create_operation(
    contract: Callable[..., None], layout: Layout, derive: Derivation = lambda _: {}
) -> Callable[..., None]:
    """Return the CUDA implementation of the protocol method `contract`.

    Each kernel parameter takes the value of its name from `derive`, the layout's sizes, the
    operation's arguments, or the fields of a dataclass among them, in that order of precedence.
    """
    kernel = Kernel(contract.__module__.rpartition(".")[2], contract.__name__)
    names = inspect.signature(contract).parameters.keys() - {"self"}

    @wraps(contract)
    def launch(**given: Any) -> None:
        arguments = (contract.__kwdefaults__ or {}) | given
        if arguments.keys() != names:
            raise TypeError(f"{kernel.name}: missing or unknown {sorted(arguments.keys() ^ names)}")
        namespace = SimpleNamespace(**arguments)
        grid, block, sizes = layout(namespace)
        groups = (vars(value) for value in arguments.values() if is_dataclass(value))
        values = {name: value for group in groups for name, value in group.items()}
        values |= arguments | sizes | derive(namespace)
        kernel(grid, block, **{name: values[name] for name in kernel.parameter_names})

    return launch


def get_sizes(batch: Array) -> dict[str, int]:
    """Return the `width`, `height` and `pixel_count` of a (B, H, W, ...) array."""
    _, height, width = batch.shape[:3]
    return {"width": width, "height": height, "pixel_count": height * width}


def get_tile_grid(batch: Array) -> tuple[Extent, Extent]:
    """Return the grid and block that give a thread to each pixel of a (B, H, W, ...) array."""
    count, height, width = batch.shape[:3]
    tile = get_constant("flow", "TILE")
    return (count_blocks(width, tile), count_blocks(height, tile), count), (tile, tile)


def get_quad_grid(batch: Array, thread_count: int) -> tuple[Extent, Extent]:
    """Return the grid and block for threads that each stride over groups of four pixels."""
    count, height, width = batch.shape[:3]
    block_count = count_blocks(height * width, get_constant("palette", "QUAD") * thread_count)
    block_count = min(block_count, count_blocks(_RESIDENT_BLOCKS, count))
    return (max(block_count, count_blocks(height * width, _MAX_BLOCK_PIXELS)), count), thread_count


def per_pixel(name: str) -> Layout:
    """A thread for each pixel of the argument `name`."""
    return lambda a: (*get_tile_grid(getattr(a, name)), get_sizes(getattr(a, name)))


def per_quad(topic: str, threads: str) -> Layout:
    """Threads stride over the argument `image`. `threads` names the block size in the kernel."""
    return lambda a: (*get_quad_grid(a.image, get_constant(topic, threads)), get_sizes(a.image))


def per_slot(name: str, topic: str, *threads: str) -> Layout:
    """A block for each slot of the argument `name`, with the kernel's constants `threads`."""

    def get_launch(arguments: Any) -> Launch:
        batch = getattr(arguments, name)
        return len(batch), tuple(get_constant(topic, it) for it in threads), get_sizes(batch)

    return get_launch
