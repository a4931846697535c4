"""Memory for large batches, used again once nothing refers to it.

New pages cost more to get from the system than frames cost to decode, and a DataLoader's worker
would send each batch in new ones. A shared block's first byte says that the loop still has it.
"""

import math
import os
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from threading import get_ident
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import get_worker_info

HEADER_BYTES = 64
"""The flag, and room that keeps the array aligned."""
FEWEST_BYTES = 2**18
MOST_BLOCKS = 8
"""More than a worker has under way. Beyond that the oldest is left to whoever kept its batch."""


@dataclass(eq=False)
class _Block:
    memory: Tensor
    in_use: Callable[[], object]
    """A weak reference to the array that this process's views are of."""

    @property
    def is_lent(self) -> bool:
        return bool(self.memory[0])


_shared_by_address: weakref.WeakValueDictionary[int, _Block] = weakref.WeakValueDictionary()


class BlockPool:
    """Gives the arrays of one field of the batches. Each process and thread has its own blocks."""

    def __init__(self) -> None:
        self._by_user: dict[tuple[int, int], deque[_Block]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockPool, ()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """Like `np.empty`. Single windows are left to that, since many are held at once."""
        size = HEADER_BYTES + math.prod(shape) * dtype.itemsize
        if shape[0] == 1 or size < FEWEST_BYTES:
            return np.empty(shape, dtype)
        block = self._free_block(size)
        whole = block.memory.numpy()
        block.in_use = weakref.ref(whole)
        return np.ndarray(shape, dtype, whole, HEADER_BYTES)

    def _free_block(self, size: int) -> _Block:
        blocks = self._by_user.setdefault((os.getpid(), get_ident()), deque(maxlen=MOST_BLOCKS))
        for block in blocks:
            # In this order, since a block is lent before the worker lets go of it.
            if block.in_use() is None and not block.is_lent and len(block.memory) >= size:
                return block
        if get_worker_info() is None:
            block = _Block(torch.from_numpy(np.zeros(size, np.uint8)), lambda: None)
        else:
            # As torch's own collation does. `share_memory_` would write every page twice.
            storage = torch.UntypedStorage._new_shared(size)  # type: ignore[no-untyped-call]
            block = _Block(torch.empty(0, dtype=torch.uint8).set_(storage), lambda: None)
            _shared_by_address[block.memory.data_ptr() + HEADER_BYTES] = block
        blocks.append(block)
        return block


@dataclass(frozen=True)
class _Rebuilt:
    """Is unpickled as what a function returns."""

    function: Callable[..., Tensor]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def for_sending(value: Any) -> Any:
    """A field of a batch, in the form in which it leaves a worker most cheaply.

    Torch gives every tensor a shared file, which costs more than a small one does in the pipe.
    Whatever else a `collate_fn` has put in the batch travels as usual.
    """
    if type(value) is dict:
        return {key: for_sending(inner) for key, inner in value.items()}
    if type(value) is not Tensor:
        return value
    try:
        array = value.numpy()
    except (TypeError, RuntimeError):  # Such as bfloat16, or a tensor with a gradient.
        return value
    if array.nbytes < FEWEST_BYTES:
        return _Rebuilt(torch.from_numpy, (array,))
    block = _shared_by_address.get(value.data_ptr())
    if block is None or block.is_lent or not value.is_contiguous():
        return value
    block.memory[0] = 1
    return _Rebuilt(_borrow, (block.memory, array.shape, array.dtype))


def _borrow(memory: Tensor, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Tensor:
    """The tensor and every view of it keep `whole` alive, so the block is theirs until the last."""
    whole = memory.numpy()
    weakref.finalize(whole, _give_back, memory, os.getpid())
    return torch.from_numpy(np.ndarray(shape, dtype, whole, HEADER_BYTES))


def _give_back(memory: Tensor, borrower_pid: int) -> None:
    """A forked process lets go of its copy of a batch while the borrower may still read it."""
    if os.getpid() == borrower_pid:
        memory.numpy()[0] = 0
