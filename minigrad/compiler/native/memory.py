"""The workspace: one block of memory, in which buffers that are never alive together overlap."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.compiler.native.draft import Call
from minigrad.compiler.native.layout import Buffer
from minigrad.compiler.program import LINE

_shared: weakref.WeakValueDictionary[int, np.ndarray[Any, Any]] = weakref.WeakValueDictionary()


def padded(size: int) -> int:
    """An odd number of whole lines, so that equal arrays start in different sets of the cache."""
    return (-(-size // LINE) | 1) * LINE


def arrange(calls: Sequence[Call]) -> tuple[dict[Buffer, int], int]:
    """The offset in bytes of each temporary buffer, and the size of the whole.

    A buffer takes the place of the last one of its size to die. That place is still in the cache
    and, when threads share the work, each half of it is in the cache of the right core.
    """
    last_use = {buffer: i for i, call in enumerate(calls) for buffer, _ in call.arrays}
    offsets: dict[Buffer, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    size = 0
    for i, call in enumerate(calls):
        mine = dict.fromkeys(b for b, _ in call.arrays if b.slot is None and b.data is None)
        for buffer in (b for b in mine if b not in offsets):
            if not free[room := _room(buffer)]:
                free[room], size = [size], size + room
            offsets[buffer] = free[room].pop()
        for buffer in (b for b in mine if last_use[b] == i):
            free[_room(buffer)].append(offsets[buffer])
    return offsets, size


def _room(buffer: Buffer) -> int:
    """Its size, rounded up by at most an eighth, so that there are few sizes."""
    size = buffer.size * buffer.dtype.itemsize
    return padded(size + -size % max(1, (1 << size.bit_length()) // 16))


def aligned(address: int) -> int:
    return address + -address % LINE


def workspace(size: int) -> np.ndarray[Any, Any]:
    """At least `size` bytes. Native code holds the GIL, so all programs can take turns in one."""
    for block in _shared.values():
        if size + LINE <= block.size:
            return block
    block = np.empty(size + LINE, np.uint8)
    _shared[id(block)] = block
    return block
