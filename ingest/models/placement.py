"""Deciding where a model's weights go, and in which dtype they are held."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import torch

from agreebase.ingest.models.devices import fast_dtypes, free_memory, usable_devices
from agreebase.ingest.models.precision import NARROW_DTYPES
from agreebase.ingest.models.spec import Resources

_SHARE_FOR_WEIGHTS = 0.8
"""Of a device's free memory. The rest is for the batches."""

Room = tuple[torch.device, int]
"""A device, and the bytes that the weights may take on it."""


@dataclass(frozen=True)
class Placement:
    dtype: torch.dtype
    rooms: dict[torch.device, int]
    """The bytes that each device may take."""
    is_offloaded: bool = False
    """Whether what these devices cannot take waits in the host's memory and on disk."""

    @property
    def is_spread(self) -> bool:
        return self.is_offloaded or len(self.rooms) > 1


def room_on(device: torch.device, max_memory: int | None) -> int:
    room = int(_SHARE_FOR_WEIGHTS * free_memory(device))
    return min(room, max_memory or room)


def find_rooms(resources: Resources, tell: Callable[[str], object]) -> Iterator[Room]:
    """One for each of `usable_devices`, which is left alone until its room is asked for."""
    for device in usable_devices(resources.device, tell):
        yield device, room_on(device, resources.max_memory)


def choose_placement(
    n_weights: int, saved: torch.dtype, dtype: str, rooms: Iterable[Room]
) -> Placement:
    """Put the weights on the first device that holds them; or else over all the devices; or else offload some.

    Float32 weights are rounded only if the user names a 16-bit precision and that spares them offloading.

    Args:
        n_weights: How many numbers the model has.
        saved: The dtype of most of them in its files.
        dtype: The precision of the matrix products, or "auto".
        rooms: In the order in which to try them. None is asked for after one that is enough.
    """
    exact = saved if saved in NARROW_DTYPES else torch.float32
    tried = {}
    for device, room in rooms:
        # Float32 products can widen 16-bit weights as they go, at a small cost.
        is_float32 = dtype == "float32" or (dtype == "auto" and not fast_dtypes(device))
        for held in (torch.float32, exact) if is_float32 else (exact,):
            if n_weights * held.itemsize <= room:
                return Placement(held, {device: room})
        tried[device] = room
    if n_weights * exact.itemsize <= sum(tried.values()):
        return Placement(exact, tried)
    named = getattr(torch, dtype, None)
    if named in NARROW_DTYPES and n_weights * named.itemsize <= sum(tried.values()):
        return choose_placement(n_weights, named, dtype, tried.items())
    return Placement(exact, tried, is_offloaded=True)
