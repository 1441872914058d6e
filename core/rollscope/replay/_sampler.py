"""What a buffer asks of its sampler."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rollscope.replay._arguments import Slots, on_host
from rollscope.replay._ring import Ring
from rollscope.replay._storage import Storage

Draw = tuple[Slots, NDArray[np.float32] | None]


class EmptyBufferError(RuntimeError):
    """The buffer holds nothing that its sampler may return. More writes will cure it."""


class Sampler(ABC):
    """The type of all samplers, for annotations. Its methods are private: do not subclass it.

    A sampler serves one buffer, which calls the methods below with its lock held.
    """

    _ring: Ring
    _storage: Storage
    _ran_out = False
    _trait = ""  # the name of what `_trait_of` returns, if the sampler draws by one
    _retired: int | None = None  # items consumed so far, if the sampler consumes

    @property
    def ran_out(self) -> bool:
        """Whether the last batch ended an epoch or used up the buffer. Iteration stops on it."""
        return self._ran_out

    def _attach(self, ring: Ring) -> None:
        if hasattr(self, "_ring"):
            raise ValueError(
                f"this {type(self).__name__} already serves a buffer; make one for each buffer"
            )
        self._ring = ring

    def _locked(self) -> AbstractContextManager[object]:
        """Guard a setting or a count that the user reaches without going through the buffer."""
        return self._ring.lock if hasattr(self, "_ring") else nullcontext()

    def _start(self, storage: Storage) -> None:
        """Begin on empty storage, or raise, changing nothing, if its fields will not do.

        Arrays are made anew, never emptied in place: a restore is tried out on a shallow copy.
        """
        self._storage = storage
        self._ran_out = False

    def _live(self) -> int:
        return self._ring.filled

    def _live_slots(self, places: Slots) -> Slots:
        """The slots of live items, given numbers below `_live()`."""
        return places

    def _trait_of(self, slots: Slots) -> NDArray[np.float64]:
        """In a new array, what the slots just drawn were weighed by."""
        raise NotImplementedError

    def _place_one(self) -> int:
        """Choose the slot for one new item."""
        ring = self._ring
        ring.position += 1
        return (ring.position - 1) % ring.capacity

    def _place(self, count: int) -> slice | Slots:
        """Choose the slots for `count` new items, or for the newest that fit."""
        ring = self._ring
        ring.position += max(count - ring.capacity, 0)
        return ring.advance(min(count, ring.capacity))

    @abstractmethod
    def _draw(self, count: int, rng: np.random.Generator) -> Draw:
        """Return slots in a new array, and weights or None. On an error `rng` must be as it was."""

    def _prioritize(self, slots: Slots, priorities: NDArray[np.float64]) -> None:  # noqa: B027
        """Most samplers ignore priorities, so that one training loop serves them all."""

    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments as they stand now, in plain values."""
        return {}

    def _configure(self, **settings: Any) -> None:  # noqa: B027
        """Check and take what `_settings` returned."""

    def _progress(self) -> dict[str, Any]:
        """A copy of all that changed since `_start`, in plain values and tensors."""
        return {}

    def _resume(self, progress: Mapping[str, Any]) -> None:  # noqa: B027
        """Take what `_progress` returned, after `_start` and with the storage restored."""


def snapshot(array: NDArray[Any]) -> torch.Tensor:
    """Copy an array into a tensor, which, unlike an array, the default `torch.load` accepts."""
    return torch.from_numpy(array.copy())


def saved_array(progress: Mapping[str, Any], key: str, length: int) -> NDArray[Any]:
    """Return a saved array, or raise ValueError if it is not `length` long."""
    array = on_host(progress[key])
    if array.shape != (length,):
        raise ValueError(f'"{key}" has shape {array.shape}, not ({length},)')
    return array
