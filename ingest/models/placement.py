"""Deciding where a model's weights go, and in which dtype they are held."""

from dataclasses import dataclass

import torch

from agreebase.ingest.models.devices import choose_device, free_memory
from agreebase.ingest.models.precision import NARROW_DTYPES
from agreebase.ingest.models.spec import Resources

_SHARE_FOR_WEIGHTS = 0.8
"""Of a device's free memory. The rest is for the batches."""


@dataclass(frozen=True)
class Placement:
    dtype: torch.dtype
    rooms: dict[torch.device, int]
    """The bytes that each device may take, the one that runs the model first."""
    is_offloaded: bool = False
    """Whether what these devices cannot take waits in the host's memory and on disk."""

    @property
    def is_spread(self) -> bool:
        return self.is_offloaded or len(self.rooms) > 1


def room_on(device: torch.device, max_memory: int | None) -> int:
    room = int(_SHARE_FOR_WEIGHTS * free_memory(device))
    return min(room, max_memory or room)


def find_rooms(resources: Resources) -> dict[torch.device, int]:
    """All the visible GPUs may be used, unless one is named."""
    device = choose_device(resources.device)
    devices = [device]
    if device.type == "cuda" and device.index is None:
        devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return {own: room_on(own, resources.max_memory) for own in devices}


def choose_placement(n_weights: int, saved: torch.dtype, dtype: str, rooms: dict[torch.device, int]) -> Placement:
    """Hold the weights in the best dtype that fits: on one device if they can be, else over all.

    Float32 products want float32 weights, and can widen 16-bit ones at a small cost. Bfloat16 products leave 16-bit
    weights as they are. They keep float32 ones exact, for rescoring, unless only rounding spares them offloading.
    """
    if saved in NARROW_DTYPES:
        choices = [torch.float32, saved] if dtype == "float32" else [saved]
    else:
        saved = torch.float32
        choices = [saved] if dtype == "float32" else [saved, torch.bfloat16]
    roomiest = max(rooms, key=rooms.__getitem__)
    for held in choices:
        n_bytes = n_weights * held.itemsize
        if n_bytes <= rooms[roomiest]:
            first = next(device for device, room in rooms.items() if n_bytes <= room)
            return Placement(held, {first: rooms[first]})
        if n_bytes <= sum(rooms.values()):
            return Placement(held, rooms)
    return Placement(saved, rooms, is_offloaded=True)
